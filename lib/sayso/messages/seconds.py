"""Lengths of time, as people give them."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

DAY = 86_400
MAX_WAIT_SECONDS = 100 * 365 * DAY


def in_seconds(span: Any) -> Any:
    return span.total_seconds() if isinstance(span, timedelta) else span


#: How long a wait may last. It may also be given as a `timedelta`.
Seconds = Annotated[float, Field(gt=0, le=MAX_WAIT_SECONDS), BeforeValidator(in_seconds)]
