"""The values of data and database libraries, as plain ones. No library is imported to do it."""

import asyncio
import datetime
import functools
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import zip_longest
from typing import Any

MASK = "**********"
_SECRET = (
    r"(^|_)(password|passwd|pwd|passphrase|secret|token|salt|otp|credentials?|session_data"
    r"|(api|access|private|session|signing)_?key)(_(hash|digest|key|encrypted))?$"
)


class Pairs:
    """An object's fields, of which two may have one name."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.pairs = pairs


@functools.lru_cache(1024)
def opener_of(kind: Any) -> Callable[[Any], Any] | None:
    """What turns a value of this class into a plainer one."""
    for base in kind.__mro__:
        if opener := _OPENERS.get(f"{str(base.__module__).partition('.')[0]}.{base.__name__}"):
            return opener
    if hasattr(kind, "_sa_class_manager"):
        return _mapped
    return _cursor if hasattr(kind, "fetchone") and hasattr(kind, "description") else None


def _row(names: Iterable[Any], values: Iterable[Any], table: str = "") -> Pairs:
    """`select *` and an ORM bring every column, so those that are named as secrets are masked."""
    pairs = zip(names, values, strict=False)
    return Pairs((name, _masked(name, value, table)) for name, value in pairs)


def _masked(column: Any, value: Any, table: str) -> Any:
    is_secret = isinstance(value, str | bytes | memoryview) and _is_secret(str(column), table)
    return MASK if is_secret else value


@functools.lru_cache(1024)
def _is_secret(column: str, table: str) -> bool:
    name = table if table and column in ("key", "value") else column
    return re.search(_SECRET, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None


def _cursor(cursor: Any) -> Any:
    names = [column[0] for column in cursor.description or ()]

    def named(row: Any) -> Any:
        if isinstance(row, dict):
            return _row(row, row.values())
        return _row(names, row) if isinstance(row, tuple | list) else row

    if not names:
        return {"rowcount": cursor.rowcount}
    if hasattr(cursor, "__aiter__"):
        return (named(row) async for row in cursor)
    return map(named, iter(cursor.fetchone, None))


def _numpy(value: Any) -> Any:
    """An array or a scalar."""
    if value.ndim:
        if type(value).__name__ == "matrix":  # Its rows are matrices too.
            return value.tolist()
        return iter(value)
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if value.dtype.kind in "Mm":  # `item` gives a bare count of nanoseconds.
        return None if str(value) == "NaT" else str(value)
    if value.dtype.kind == "f" and value.dtype.itemsize != 8:
        return float(str(value))  # 0.1, not 0.10000000149.
    return value.item()


def _is_row_numbers(index: Any) -> bool:
    """Whether a pandas index only numbers the rows, and so says nothing."""
    is_numbers = index.name is None and getattr(index.dtype, "kind", "") == "i"
    return len(index) == 0 or (is_numbers and all(n == label for n, label in enumerate(index)))


def _frame(frame: Any) -> Iterator[Pairs]:
    names, columns = list(frame.columns), [column.array for _, column in frame.items()]
    if not _is_row_numbers(index := frame.index):
        names[:0] = ["index" if name is None else name for name in index.names]
        columns[:0] = [index.get_level_values(level) for level in range(index.nlevels)]
    return (Pairs(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _series(series: Any) -> Any:
    if _is_row_numbers(series.index):
        return iter(series.array)
    return Pairs(zip(series.index, series.array, strict=True))


def _mapped(instance: Any, *, with_related: bool = True) -> Pairs:
    """A SQLAlchemy object's columns, and the columns of related objects that it has loaded."""
    state = instance._sa_instance_state
    mapper = state.mapper
    keys = [mapper.get_property_by_column(column).key for column in mapper.primary_key]
    # After a commit and the end of its session, the key is all that is left.
    fields = dict(zip(keys, state.identity or (), strict=False))
    for column in mapper.column_attrs:
        if column.key in state.dict or not column.deferred:
            with suppress(Exception):
                fields[column.key] = getattr(instance, column.key)
    for relation in mapper.relationships if with_related else ():
        if (related := state.dict.get(relation.key)) is not None:
            many = related.values() if isinstance(related, dict) else related
            row = functools.partial(_mapped, with_related=False)
            fields[relation.key] = list(map(row, many)) if relation.uselist else row(related)
    return _row(fields, fields.values(), type(instance).__name__)


def _django_model(instance: Any) -> Pairs:
    """The columns and annotations that were loaded."""
    columns = {field.attname for field in instance._meta.concrete_fields}
    fields = {
        name: value
        for name, value in vars(instance).items()
        if name in columns or (isinstance(value, _ANNOTATIONS) and not name.startswith("_"))
    }
    return _row(fields, fields.values(), type(instance).__name__)


def _evaluated(lazy: Any) -> Any:
    """Such as `request.user`. Django's own way to get at the object is to pickle it."""
    _, (wrapped,) = lazy.__reduce__()
    return wrapped


def _queryset(queryset: Any) -> Any:
    table = queryset.model.__name__
    # With no names, `values()` and `values_list()` bring every column.
    names = getattr(queryset, "_fields", None) or [
        f.attname for f in queryset.model._meta.concrete_fields
    ]

    def masked(row: Any) -> Any:
        if isinstance(row, dict):
            return _row(row, row.values(), table)
        if isinstance(row, tuple):
            return [
                _masked(name, value, table) for name, value in zip_longest(names[: len(row)], row)
            ]
        return _masked(names[0], row, table)

    async def rows() -> AsyncIterator[Any]:
        async for row in queryset:
            yield masked(row)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return map(masked, queryset)
    # Django refuses to query on the event loop.
    return rows() if queryset._result_cache is None else map(masked, queryset)


_ANNOTATIONS = (int, float, Decimal, datetime.date, datetime.timedelta, str)
_OPENERS: dict[str, Callable[[Any], Any]] = {
    "django.FieldFile": lambda file: file.name,
    "django.LazyObject": _evaluated,
    "django.Model": _django_model,
    "django.Promise": str,
    "django.QuerySet": _queryset,
    "django.RawQuerySet": _queryset,
    "numpy.MaskedConstant": lambda _: None,
    "numpy.generic": _numpy,
    "numpy.ndarray": _numpy,
    "pandas.DataFrame": _frame,
    "pandas.NAType": lambda _: None,
    "pandas.NaTType": lambda _: None,
    "pandas.Series": _series,
    "pandas.Timestamp": lambda moment: moment.isoformat().replace("+00:00", "Z"),
    "polars.DataFrame": lambda frame: frame.iter_rows(named=True),
    "polars.LazyFrame": lambda frame: frame.collect(),
    "pydantic.BaseModel": lambda model: model.dict(by_alias=True),  # That of pydantic.v1.
    "sqlalchemy.Row": lambda row: _row(row._fields, row),
    "sqlalchemy.RowMapping": lambda row: _row(row, row.values()),
    "sqlite3.Row": lambda row: _row(row.keys(), row),
}
