from datetime import date
from pathlib import Path
from typing import Literal, assert_type

from . import other
from .agents import Colour, Odd, OddResponse, OddTypes, Order, Page, UserId


def check(response: Odd.Response) -> None:
    assert_type(response.final_output, OddResponse)
    shadow = response.calls("shadow")[0]
    assert_type(shadow.date, date)
    assert_type(shadow.list, list[str])
    assert_type(shadow.str, str)
    assert_type(shadow.output, date)
    named = response.calls("named")[0]
    assert_type(named.user, UserId)
    assert_type(named.many, int)
    assert_type(named.kind, OddTypes)
    assert_type(named.output, Path)
    pick = response.calls("pick")[0]
    assert_type(pick.colour, Literal[Colour.RED, "none", -1] | None)
    assert_type(pick.pair, tuple[int, ...])
    assert_type(pick.output, Order.Line)
    both = response.calls("both")[0]
    assert_type(both.ours, Order)
    assert_type(both.theirs, other.Order)
    assert_type(both.output, Page[Order])
