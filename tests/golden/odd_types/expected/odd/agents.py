import enum
from datetime import date
from pathlib import Path
from typing import Annotated, Generic, Literal, NewType, TypeVar

from pydantic import BaseModel, Field, JsonValue
from typing_extensions import TypeAliasType

from rejoinder import BaseAgent, tool

from . import other
from ._agents_types import OddTypes2

Item = TypeVar("Item")
UserId = NewType("UserId", int)
Quantity = TypeAliasType("Quantity", Annotated[int, Field(ge=1)])


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Order(BaseModel):
    class Line(BaseModel):
        sku: str

    ours: int


class Page(BaseModel, Generic[Item]):
    items: list[Item]


class Output(BaseModel):
    date: date


class OddResponse(BaseModel):
    inner: Output


class OddTypes(enum.Enum):
    ONE = 1


class Odd(OddTypes2, BaseAgent[OddResponse]):
    @tool
    def shadow(self, date: date, list: list[str], str: str, Literal: int) -> date:
        r'''Quotes """ and a \backslash stay {{ text }}.'''
        return date

    @tool
    def named(self, user: UserId, many: Quantity, data: JsonValue, kind: OddTypes) -> Path:
        return Path()

    @tool
    def pick(self, colour: Literal[Colour.RED, "none", -1] | None, pair: tuple[int, ...]) -> Order.Line:
        return Order.Line(sku="")

    @tool
    def both(self, ours: Order, theirs: Annotated[other.Order, Field(description="Old.")]) -> Page[Order]:
        return Page[Order](items=[])
