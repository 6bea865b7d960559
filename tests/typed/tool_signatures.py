"""For a type checker, which must find nothing wrong here, and need each `ignore`."""

from typing import assert_type

import sayso as ai


@ai.tool
def double(number: int) -> int:
    return 2 * number


@ai.tool(require_approval=True, name="pay_out")
async def pay(amount: float, *, to: str) -> str:
    return to


class Desk:
    @ai.tool
    def lookup(self, order_id: str) -> list[str]:
        return [order_id]

    @ai.tool(timeout=5)
    def count(self) -> int:
        return 1


async def use() -> None:
    assert_type(double(2), int)
    assert_type(await pay(1, to="ann"), str)
    assert_type(Desk().lookup("1"), list[str])
    assert_type(Desk().count(), int)
    assert_type(ai.tool(Desk().lookup, name="find")("1"), list[str])
    ai.Agent([double, pay, Desk().lookup])
    double("2")  # type: ignore[arg-type]
    await pay(1)  # type: ignore[call-arg]
    Desk().lookup(1)  # type: ignore[arg-type]
