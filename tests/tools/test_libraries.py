"""Results from the real data and database libraries."""

import importlib
from datetime import date

import pytest

import sayso as ai
from sayso.data import same
from sayso.tools.results import as_json
from tests.support.needs import missing
from tests.support.tool_runs import output_of

MASK = "**********"


def library(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return missing(f"{name} is not installed")


def test_numpy():
    np = library("numpy")
    cases = [
        ([np.int64(1), np.float32(0.1), np.bool_(True), np.str_("a")], [1, 0.1, True, "a"]),
        (np.array([[1, np.nan], [np.inf, 2]]), [[1, None], ["Infinity", 2]]),
        (np.array(5), 5),
        (
            np.array(["2030-01-02", "NaT"], "datetime64[ns]"),
            ["2030-01-02T00:00:00.000000000", None],
        ),
        (np.array([(1, b"a")], [("n", "i4"), ("s", "S1")]), [{"n": 1, "s": "a"}]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.array([{"a": np.longdouble(2)}], object), [{"a": 2}]),
    ]
    for value, kept in cases:
        assert same(as_json(value), kept)


def test_pandas():
    pd = library("pandas")
    frame = pd.DataFrame(
        {
            "name": ["Mira", None],
            "id": [2**60 + 1, 2],
            "spent": [42.5, float("nan")],
            "visits": pd.array([pd.NA, 3], "Int64"),
            "at": pd.to_datetime(["2030-01-02T03:04:05Z", None]),
        }
    )
    at = "2030-01-02T03:04:05Z"
    cases = [
        (
            frame,
            [
                {"name": "Mira", "id": 2**60 + 1, "spent": 42.5, "visits": None, "at": at},
                {"name": None, "id": 2, "spent": None, "visits": 3, "at": None},
            ],
        ),
        (frame.groupby("name")[["spent"]].sum(), [{"name": "Mira", "spent": 42.5}]),
        (pd.DataFrame({"n": [1]}, index=[2030]), [{"index": 2030, "n": 1}]),
        (frame["name"].value_counts(), {"Mira": 1}),
        (frame["spent"], [42.5, None]),
        (frame.iloc[:0], []),
        (frame.columns[:2], ["name", "id"]),
        ([pd.Timedelta(seconds=90), pd.Period("2030-01")], ["PT1M30S", "2030-01"]),
    ]
    for value, kept in cases:
        assert same(as_json(value), kept)


def test_polars():
    frame = library("polars").DataFrame({"on": [date(2030, 1, 2)], "n": [float("nan")]})
    assert as_json(frame) == as_json(frame.lazy()) == [{"on": "2030-01-02", "n": None}]
    assert as_json(frame["on"]) == ["2030-01-02"]


async def test_sqlalchemy():
    sa, orm = library("sqlalchemy"), library("sqlalchemy.orm")

    class Base(orm.DeclarativeBase): ...

    class User(Base):
        __tablename__ = "users"
        id = sa.Column(sa.Integer, primary_key=True)
        hashed_password = sa.Column(sa.String)
        orders = orm.relationship("Order", backref="user")

    class Order(Base):
        __tablename__ = "orders"
        id = sa.Column(sa.Integer, primary_key=True)
        user_id = sa.Column(sa.ForeignKey("users.id"))

    @ai.tool
    def query():
        Base.metadata.create_all(engine := sa.create_engine("sqlite://"))
        with orm.Session(engine) as closed:
            closed.add(saved := User(hashed_password="hash", orders=[Order()]))
            closed.commit()
        session = orm.Session(engine)
        return {
            "saved": saved,
            "loaded": session.scalars(sa.select(User).options(orm.selectinload(User.orders))),
            "rows": session.execute(sa.text("select * from users")),
            "mappings": session.execute(sa.text("select * from users")).mappings(),
            "query": session.query(Order.id),
        }

    user = {"id": 1, "hashed_password": MASK}
    assert await output_of(query) == {
        "saved": {"id": 1},
        "loaded": [{**user, "orders": [{"id": 1, "user_id": 1}]}],
        "rows": [user],
        "mappings": [user],
        "query": [{"id": 1}],
    }


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    django, path = library("django"), tmp_path_factory.mktemp("django") / "db"
    library("django.conf").settings.configure(
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": path}},
    )
    django.setup()
    library("django.core.management").call_command("migrate", verbosity=0)
    users = library("django.contrib.auth.models").User.objects
    users.create(username="ann", password="pbkdf2_sha256$1$salt$hash")
    return users


@pytest.mark.parametrize("is_async", [False, True])
async def test_django(users, is_async):
    def query():
        counted = users.annotate(n=library("django.db.models").Count("groups"))
        return {
            "objects": counted.only("username", "password"),
            "names": users.values_list("username", flat=True),
            "dicts": users.values(),
            "tuples": users.values_list(),
            "raw": users.raw("select * from auth_user"),
            "lazy": library("django.utils.translation").gettext_lazy("Yes"),
        }

    async def on_the_loop():
        return query()

    output = await output_of(ai.tool(on_the_loop if is_async else query))
    assert output["objects"] == [{"id": 1, "password": MASK, "username": "ann", "n": 0}]
    assert (output["names"], output["lazy"]) == (["ann"], "Yes")
    assert output["dicts"] == output["raw"]
    assert output["tuples"] == [list(output["dicts"][0].values())]
    assert "pbkdf2" not in str(output)


def test_django_s_request_user(users):
    lazy = library("django.utils.functional").SimpleLazyObject(users.get)
    assert as_json(lazy)["password"] == MASK
