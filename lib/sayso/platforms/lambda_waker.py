"""Waking on Lambda: the function invokes itself, or has EventBridge Scheduler do so later.

Both name the function with no version, so a late wake-up runs the code that is deployed by then.
"""

import asyncio
import json
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import NamedTuple, Self

from sayso.errors import ConfigError, ConflictError
from sayso.ids import new_id, now
from sayso.platforms.aws_client import AwsClient
from sayso.settings import aws_region, text
from sayso.waking import EARLY_SECONDS, Waker

#: A wake-up's event has this one field.
WAKE_UP = "sayso_wake_up"
#: AWS ends a chain of about 16 invocations. One from Scheduler begins a new chain.
CHAIN_LENGTH = 10

_ROLE = re.compile(r"arn:(aws[\w-]*):iam::(\d{12}):role/\S+")


class WakeUp(NamedTuple):
    key: str
    #: An invocation can't be delayed, so one that is wanted in a moment waits until this.
    at: float
    #: How many invocations led to it.
    hops: int = 0

    @classmethod
    def of(cls, event: dict[str, object]) -> Self | None:
        match event[WAKE_UP]:
            case {"key": str(key), "at": int(at) | float(at), "hops": int(hops)}:
                return cls(key, at, hops)
        return None

    def as_event(self) -> str:
        return json.dumps({WAKE_UP: self._asdict()})


class LambdaWaker(Waker):
    """Scheduler invokes the function as `role`, from the group that has the function's name."""

    def __init__(self, role: str) -> None:
        if not (found := _ROLE.fullmatch(role)):
            raise ConfigError("SAYSO_WAKE_ROLE must be a role's ARN: arn:aws:iam::ID:role/NAME.")
        self._role, self._partition, self._account = role, found[1], found[2]
        self._function = text("AWS_LAMBDA_FUNCTION_NAME") or ""
        self._lambda, self._scheduler = AwsClient("lambda"), AwsClient("scheduler")
        self._hops = 0

    @contextmanager
    def woken_by(self, wake_up: WakeUp) -> Iterator[None]:
        """Wake-ups sent in this block continue its chain. Lambda runs one invocation at a time."""
        self._hops = wake_up.hops
        try:
            yield
        finally:
            self._hops = 0

    async def wake(self, key: str, at: float) -> None:
        await asyncio.to_thread(self._send, key, at, self._hops + 1)

    async def aclose(self) -> None:
        self._lambda.close()
        self._scheduler.close()

    def _send(self, key: str, at: float, hops: int) -> None:
        if at - now() > EARLY_SECONDS:
            self._schedule_once(key, at)
        elif hops >= CHAIN_LENGTH:
            self._schedule(new_id("hop"), key, max(at, now()))
        else:
            event = WakeUp(key, at, hops).as_event()
            self._lambda.call(
                "Invoke", FunctionName=self._function, InvocationType="Event", Payload=event
            )

    def _schedule_once(self, key: str, at: float) -> None:
        """Its name stands for the thread and the time, and Scheduler refuses a name twice."""
        digest = blake2b(key.encode(), digest_size=16).hexdigest()
        try:
            self._schedule(f"{digest}-{math.ceil(at)}", key, at)
        except ConflictError:
            # Scheduler is exact to the minute, so this minute's schedule may have fired already.
            if (minute := math.ceil(at) // 60 * 60) <= now() + 1:
                self._schedule_once(key, minute + 60)

    def _schedule(self, name: str, key: str, at: float) -> None:
        where = f"{self._partition}:lambda:{aws_region()}:{self._account}"
        self._scheduler.call(
            "CreateSchedule",
            Name=name,
            GroupName=self._function,
            ScheduleExpression=time.strftime("at(%Y-%m-%dT%H:%M:%S)", time.gmtime(math.ceil(at))),
            FlexibleTimeWindow={"Mode": "OFF"},
            ActionAfterCompletion="DELETE",
            Target={
                "Arn": f"arn:{where}:function:{self._function}",
                "RoleArn": self._role,
                "Input": WakeUp(key, at).as_event(),
            },
        )
