"""Each kind of type that pydantic supports, as a parameter, a result and an output."""

import collections
import dataclasses
import datetime
import enum
import fractions
import ipaddress
import json
import re
import zoneinfo
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired

import jsonschema
import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema
from typing_extensions import TypeAliasType, TypedDict

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel
from scripts import assert_round_trips, raw


class Point(NamedTuple):
    x: int
    day: datetime.date


class Flags(enum.IntFlag):
    READ = 1
    WRITE = 2


class Options(TypedDict):
    size: NotRequired[int]


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, use_enum_values=True)
    page_size: int
    flags: Flags


class Blob(BaseModel):
    data: bytes


class Taxed(BaseModel):
    total: int
    _label: str = ""

    @pydantic.model_validator(mode="after")
    def add_tax(self):
        self.total += 1
        self._label = "taxed"
        return self


class Doubled(BaseModel):
    both: int
    late: int
    sloppy: int = None

    @pydantic.field_validator("both")
    @classmethod
    def double(cls, value):
        return value * 2

    @pydantic.field_serializer("both")
    def as_it_is(self, value) -> int:
        return value

    def model_post_init(self, context):
        self.late *= 2


class Unwrapped(BaseModel):
    total: int

    @pydantic.model_validator(mode="before")
    @classmethod
    def unwrap(cls, data):
        return {"total": data["total"] * 2}


@dataclasses.dataclass
class Derived:
    size: int
    twice: int = dataclasses.field(init=False, default=0)

    def __post_init__(self):
        self.size += 1
        self.twice = self.size * 2


@pydantic.dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    size: Annotated[int, pydantic.AfterValidator(lambda size: size * 2)]


@dataclasses.dataclass
class Money:
    cents: int

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        dump = core_schema.plain_serializer_function_ser_schema(lambda money: money.cents)
        parse = core_schema.no_info_after_validator_function(cls, core_schema.int_schema())
        either = core_schema.union_schema([core_schema.is_instance_schema(cls), parse])
        return core_schema.json_or_python_schema(parse, either, serialization=dump)


Hex = Annotated[
    int,
    PlainValidator(lambda value: int(value, 16) if isinstance(value, str) else value),
    PlainSerializer(hex, return_type=str),
    WithJsonSchema({"type": "string"}),
]
Tree = TypeAliasType("Tree", "list[Tree] | int")

CASES = [
    (Point, [1, "2027-01-02"], Point(1, datetime.date(2027, 1, 2))),
    (Flags, 1, Flags.READ),
    (Options, {}, {}),
    (Camel, {"pageSize": 1, "flags": 2}, Camel(pageSize=1, flags=2)),
    (Taxed, {"total": 1}, Taxed(total=1)),
    (Unwrapped, {"total": 1}, Unwrapped(total=1)),
    (Derived, {"size": 1}, Derived(1)),
    (Slotted, {"size": 1}, Slotted(1)),
    (Doubled, {"both": 1, "late": 1}, Doubled(both=1, late=1)),
    (list[Money], [5], [Money(5)]),
    (Money, 5, Money(5)),
    (Hex, "ff", 255),
    (Tree, [1, [2]], [1, [2]]),
    (NewType("Sku", str), "a", "a"),
    (pydantic.RootModel[list[int]], [1], pydantic.RootModel[list[int]]([1])),
    (Literal["yes", "no"], "yes", "yes"),
    (Any, {"a": [None]}, {"a": [None]}),
    (pydantic.JsonValue, {"a": [1.5]}, {"a": [1.5]}),
    (bytes, "if8=", b"\x89\xff"),
    (list[Blob], [{"data": "if8="}], [Blob(data=b"\x89\xff")]),
    (frozenset[int], [1], frozenset([1])),
    (tuple[int, ...], [1, 2], (1, 2)),
    (Sequence[Decimal], ["1.50"], [Decimal("1.50")]),
    (Mapping[int, datetime.time], {"1": "09:30"}, {1: datetime.time(9, 30)}),
    (collections.deque[int], [1], collections.deque([1])),
    (collections.Counter[str], {"a": 1}, collections.Counter("a")),
    (collections.defaultdict[str, list[int]], {"a": [1]}, {"a": [1]}),
    (fractions.Fraction, "1/3", fractions.Fraction(1, 3)),
    (complex, "1+2j", 1 + 2j),
    (re.Pattern[str], "a+", re.compile("a+")),
    (ipaddress.IPv4Address, "127.0.0.1", ipaddress.IPv4Address("127.0.0.1")),
    (zoneinfo.ZoneInfo, "UTC", zoneinfo.ZoneInfo("UTC")),
    (pydantic.HttpUrl, "http://localhost/a", pydantic.HttpUrl("http://localhost/a")),
    (pydantic.ByteSize, "1kb", 1000),
    (pydantic.StrictInt, 1, 1),
    (Annotated[datetime.date, Field(strict=True)], "2027-01-02", datetime.date(2027, 1, 2)),
    (Annotated[str, pydantic.StringConstraints(to_upper=True, pattern="^[a-zA-Z]+$")], "a", "A"),
    (int | str | list[str], "1", "1"),
]


def echoing(annotation, sent):
    class Shop(BaseAgent[annotation]):
        @tool(needs_approval=True)
        def echo(self, value: annotation) -> annotation:
            return value

    return Shop(model=ScriptedModel([[raw("echo", json.dumps({"value": sent}))], json.dumps(sent)]))


async def finish(agent):
    paused = type(agent).restore((await agent.run("go")).checkpoint())
    async with agent.stream_resume(paused, paused.pending[0].approve()) as run:
        for event in [event async for event in run]:
            event.model_dump_json()
    return run.outcome


@pytest.mark.parametrize(("annotation", "sent", "expected"), CASES, ids=lambda value: str(value)[:30])
async def test_type(annotation, sent, expected):
    agent = echoing(annotation, sent)
    response = await finish(agent)
    [record] = response.tool_responses
    assert record.value == record.output == response.final_output == expected
    assert_round_trips(response)
    assert type(agent).restore(response.checkpoint()) == response


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [
        (pydantic.SecretStr | None, "MARKER"),
        (Annotated[pydantic.SecretStr, Field(max_length=6)], "MARKER"),
        (dict[str, list[pydantic.SecretStr]], {"a": ["MARKER"]}),
        (pydantic.SecretBytes, "MARKERAA"),
        (pydantic.Secret[list[str]], ["MARKER"]),
    ],
    ids=str,
)
async def test_secrets_stay_masked_and_survive_a_checkpoint(annotation, sent):
    agent = echoing(annotation, sent)
    response = await finish(agent)
    assert response.tool_responses[0].output == response.final_output
    assert "MARKER" not in response.model_dump_json()
    jsonschema.validate(response.model_dump(mode="json"), type(response).model_json_schema())
    assert (
        type(response).model_validate_json(response.model_dump_json()).model_dump_json()
        == response.model_dump_json()
    )
    assert type(agent).restore(response.checkpoint()) == response
    agent.model = ScriptedModel([json.dumps(sent)])
    async with agent.stream("go") as run:
        assert "MARKER" not in "".join([getattr(e, "text", e.model_dump_json()) async for e in run])


def test_a_date_that_was_in_the_future_restores_after_it_has_passed():
    agent = echoing(pydantic.FutureDate, "2999-01-01")
    checkpoint = agent.run_sync("go").checkpoint().replace("2999", "1999")
    paused = type(agent).restore(checkpoint)
    assert paused.pending[0].value == datetime.date(1999, 1, 1)
    assert agent.resume_sync(paused, paused.pending[0].approve()).failed_calls[0].kind == "invalid_arguments"


@pytest.mark.parametrize("answer", ["yes", '"yes"', "```\nyes\n```"])
def test_a_lone_string_answer_needs_no_quotes(answer):
    class Judge(BaseAgent[Literal["yes", "no"]]): ...

    assert Judge(model=ScriptedModel([answer])).run_sync("go").final_output == "yes"


def test_bytes_that_are_base64_already_are_not_encoded_twice():
    class Shop(BaseAgent):
        @tool
        def size(self, data: pydantic.Base64Bytes) -> int:
            return len(data)

    response = Shop(model=ScriptedModel([[raw("size", '{"data": "if8="}')], "done"])).run_sync("go")
    [record] = response.tool_responses
    assert (record.data, record.model_dump(mode="json")["data"]) == (b"\x89\xff", "if8=")
    assert_round_trips(response)


@pytest.mark.parametrize(
    "number", ["12345678901234567.10", "0.1234567890123456789", "1" + "0" * 30 + "1", "4.5"]
)
def test_a_decimal_sent_as_a_number_keeps_its_digits(number):
    class Shop(BaseAgent):
        @tool
        def pay(self, amount: Decimal, note: str, ratio: float) -> None: ...

    text = f'{{"note": "a \\" {number}", "amount": {number}, "ratio": {number}}}'
    [record] = Shop(model=ScriptedModel([[raw("pay", text)], "done"])).run_sync("go").tool_responses
    assert (record.amount, record.note, record.ratio) == (Decimal(number), f'a " {number}', float(number))


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (Annotated[int, Field(le=9), pydantic.AfterValidator(lambda n: n * 2)], 8, 16),
        (Annotated[int, pydantic.AfterValidator(lambda n: n * 2), PlainSerializer(int)], 8, 16),
        (Annotated[int, PlainValidator(lambda n: n * 2), WithJsonSchema({"type": "integer"})], 8, 16),
        (Annotated[str, pydantic.StringConstraints(pattern="^[a-z]+$", to_upper=True)], "a", "A"),
    ],
)
async def test_a_validator_that_changes_its_value_is_applied_once(annotation, sent, expected):
    class Shop(BaseAgent):
        @tool(needs_approval=True)
        def echo(self, value: annotation) -> Any:
            return value

    response = await finish(Shop(model=ScriptedModel([[raw("echo", json.dumps({"value": sent}))], "done"])))
    assert (
        response.tool_responses[0].arguments
        == {"value": response.tool_responses[0].output}
        == {"value": expected}
    )
    assert_round_trips(response)


async def test_an_output_with_a_class_that_only_its_validator_can_make():
    class Sku:
        def __init__(self, text):
            self.text = text

    class Pick(BaseModel):
        sku: Annotated[
            Sku,
            PlainValidator(Sku),
            PlainSerializer(lambda sku: sku.text),
            WithJsonSchema({"type": "string"}),
        ]

    class Shop(BaseAgent[Pick]): ...

    async with Shop(model=ScriptedModel(['{"sku": "a"}'])).stream("go") as run:
        partials = [event.output async for event in run if event.kind == "partial_output"]
    assert partials[-1].sku.text == run.outcome.final_output.sku.text == "a"


def test_text_with_a_code_block_is_kept_whole():
    class Tutor(BaseAgent[Annotated[str, Field(max_length=99)]]): ...

    answer = "Use:\n```py\nprint(1)\n```\nThat is all."
    assert Tutor(model=ScriptedModel([answer])).run_sync("go").final_output == answer
