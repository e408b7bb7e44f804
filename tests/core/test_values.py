"""A value is the same wherever it is read, and a model's text means only what it says."""

import collections
import dataclasses
import enum
import itertools
import json
import re
import sqlite3
import sys
import threading
import zoneinfo
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import jsonschema
import numpy
import pandas
import pydantic
import pytest
import sqlmodel
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SecretStr, computed_field, create_model
from pydantic_core import MISSING, core_schema
from sqlalchemy.orm import registry
from typing_extensions import TypedDict

from rejoinder import BaseAgent, CheckpointError, DeclarationError, ToolError, tool
from rejoinder.mcp import ImportedModel
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, offered, raw, told

MASK = "**********"


def source(annotation, value=None):
    class Shop(BaseAgent):
        @tool
        def get(self) -> annotation:
            return value

    return Shop


def returning(annotation, value):
    return source(annotation, value)(model=calling(call("get"))).run_sync("go")


def sink(annotation):
    class Shop(BaseAgent):
        @tool
        def put(self, value: annotation) -> None: ...

    return Shop


def sending(annotation, sent):
    return sink(annotation)(model=calling(raw("put", json.dumps({"value": sent})))).run_sync("go")


def answering(annotation, text):
    class Judge(BaseAgent[annotation]):
        max_output_retries = 0

    return Judge(model=ScriptedModel([text])).run_sync("go")


def dumped(outcome):
    return json.loads(outcome.model_dump_json())["tool_responses"][0]["output"]


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Rate(enum.Enum):
    HALF = Decimal("0.5")
    CORNER = (1, 2)
    OPENING = date(2027, 1, 2)


class Handle(enum.Enum):
    OPAQUE = object()
    RAW = b"\xff"


class Access(enum.Flag):
    READ = 1
    WRITE = 4


class Counted(BaseModel):
    count: int
    day: date | None = None

    def __init__(self, **data):
        super().__init__(**data)


# What a model wrote


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [
        *((each, True) for each in (int, float, Decimal, Level, Literal[1, 2], timedelta, int | None)),
        (int | str, False),
        (dict[str, list[int]], {"a": [1, True]}),
        (list[int], "[true]"),
        (Counted, {"count": True}),
        *((each, sent) for each in (date, datetime) for sent in (0, "86400", 86400.0, "-86400")),
        (time, 930),
        (Annotated[datetime, Field(strict=True)], "2027"),
        (dict[date, int], {"0": 1}),
        (Counted, {"count": 1, "day": 0}),
    ],
    ids=str,
)
def test_text_is_not_read_as_something_else(annotation, sent):
    outcome = sending(annotation, sent)
    [failed] = outcome.failed_calls
    assert failed.kind == "invalid_arguments"
    assert not {"allowed", "tagged"} & {*re.findall("[a-z]+", failed.message)} and "$.value" in failed.message


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (int | bool, True, True),
        (tuple[int, bool], ["5", True], (5, True)),
        (datetime | float, "2027", 2027.0),
        (date | datetime, "2027-01-02T00:00:00", datetime(2027, 1, 2)),
        (date | str, "2027-01-02", pydantic.TypeAdapter(date | str).validate_json('"2027-01-02"')),
        (Rate, "0.5", Rate.HALF),
        (Rate, [1, 2], Rate.CORNER),
        (Literal[Rate.OPENING], "2027-01-02", Rate.OPENING),
        (dict[Rate, int], {"0.5": 1}, {Rate.HALF: 1}),
        (Handle, "OPAQUE", Handle.OPAQUE),
        (Access, 5, Access.READ | Access.WRITE),
        (Counted, {"count": 1, "day": "2027-01-02"}, Counted(count=1, day=date(2027, 1, 2))),
    ],
    ids=str,
)
def test_what_was_said_is_read(annotation, sent, expected):
    outcome = sending(annotation, sent)
    [record] = outcome.tool_responses
    assert (type(record.value), record.value) == (type(expected), expected)
    assert sink(annotation).restore(outcome.checkpoint()).tool_responses[0].value == expected


def test_a_model_is_told_what_numbers_mean():
    described = Annotated[Level, Field(description="How urgent.")]
    for annotation in (
        Level,
        described,
        list[Level],
        Literal[Level.HIGH],
        create_model("Job", level=described),
    ):
        assert "2 is HIGH" in json.dumps(offered(sink(annotation))["put"].parameters)
    assert "4 is WRITE. Add them up" in json.dumps(offered(sink(Access))["put"].parameters)


Accept = create_model("Accept", why=str)
Refuse = create_model("Refuse", why=str)


@pytest.mark.parametrize(
    "annotation",
    [
        Accept | Refuse,
        list[Accept] | list[Refuse],
        dict[str, Accept | Refuse | None],
        Accept | create_model("Refuse", why=str, code=(int, 0)),
        Accept | create_model("Refuse", __base__=Accept),
        Accept | dataclasses.make_dataclass("Refuse", [("why", str)]),
    ],
    ids=str,
)
def test_members_that_a_model_cannot_tell_apart_are_a_diagnostic(annotation):
    with pytest.raises(DeclarationError, match=r"ambiguous-union.*`Accept` also fits `Refuse`"):
        sink(annotation)
    source(annotation)  # a tool's own code can tell them apart


def test_an_object_that_fits_two_members_goes_back():
    yes = create_model("Yes", why=str, kind=(Literal["yes"], "yes"))
    no = create_model("No", why=str, kind=(Literal["no"], "no"))
    assert "more than one choice" in answering(yes | no, '{"why": "fraud"}').failure.message
    assert type(answering(yes | no, '{"why": "fraud", "kind": "no"}').final_output) is no


def test_the_base_or_the_first_member_is_no_guess():
    longer = create_model("Longer", __base__=Accept, code=(int, 0))
    for union in (Accept | longer, Annotated[Accept | Refuse, Field(union_mode="left_to_right")]):
        assert type(answering(union, '{"why": "fine"}').final_output) is Accept
    assert type(answering(longer | Accept, '{"why": "fine", "code": 1}').final_output) is longer


def test_an_imported_tool_may_have_look_alike_members():
    one, other = (create_model(name, __base__=ImportedModel, why=str) for name in ("One", "Other"))
    assert sending(one | other, {"why": "a"}).tool_responses[0].value.why == "a"


@pytest.mark.parametrize(
    ("form", "is_read"),
    [
        ("~~~~\n@\n~~~~", True),
        ("``` JSON\r\n@\r\n```", True),
        ("Here is the answer:\n```json\n@\n```", True),
        ("I will not. It would be:\n```json\n@\n```", False),
        ("Here is an example:\n```json\n@\n```", False),
        ("```json\n@\n```\nBut I refuse.", False),
        ("```json\n@\n```\nor\n```json\n@\n```", False),
    ],
)
def test_a_fence_is_the_answer_only_if_nothing_else_is_said(form, is_read):
    outcome = answering(Accept, form.replace("@", '{"why": "a ``` b"}'))
    assert getattr(outcome, "final_output", None) == (Accept(why="a ``` b") if is_read else None)


def test_an_envelope_is_not_read_as_an_empty_object():
    note = create_model("Note", text=(str, ""))
    assert "expected keys: text" in answering(list[note], '[{"note": {"text": "a"}}]').failure.message
    assert answering(list[note], '[{}, {"text": "a", "b": 1}]').final_output == [note(), note(text="a")]


# What a tool returned


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (list[int], numpy.array([2**63 - 1]), [2**63 - 1]),
        (dict[int, bool], {numpy.uint64(2**64 - 1): numpy.True_}, {str(2**64 - 1): True}),
        (Any, {"at": numpy.datetime64("2027-01-02T03:04:05", "ns")}, {"at": "2027-01-02T03:04:05"}),
        (Any, (pandas.NA, pandas.NaT, numpy.float32("nan"), numpy.float32(0.5)), [None, None, None, 0.5]),
        (list[int | None], pandas.Series([1, None]), [1, None]),
        (create_model("Row", name=str | None), {"name": float("nan")}, {"name": None}),
        (dict[str, list[Path]], {"caf\udce9": [Path("\udcff")]}, {"caf\\xe9": ["\\xff"]}),
        (Iterator[Decimal] | None, iter(["1.5"]), ["1.5"]),
        (
            Any,
            {"a": (n for n in range(2)), "b": {1: 2}.values(), "c": range(1)},
            {"a": [0, 1], "b": [2], "c": [0]},
        ),
        (page := create_model("Page", ids=Iterable[int]), page(ids=iter([1])), {"ids": [1]}),
        (frozenset[str], frozenset("edcba"), list("abcde")),
        (list[set[int | str]], [{"b", 1, "a"}], [["a", "b", 1]]),
        (list[Rate], [*Rate], ["0.5", [1, 2], "2027-01-02"]),
        (list[Handle | int], [*Handle, 1], ["OPAQUE", "_w==", 1]),
        (list[Decimal | None], [Decimal("NaN"), Decimal("1e999")], [None, "1E+999"]),
        (list[Access], [Access(0), ~Access(0)], [0, 5]),
    ],
    ids=lambda value: "",
)
def test_results_are_recorded_as_the_model_is_told_them(annotation, value, expected):
    shop = source(annotation, value)
    outcome = shop(model=calling(call("get"))).run_sync("go")
    assert json.loads(told(outcome)[0]) == dumped(outcome) == expected
    assert shop.restore(outcome.checkpoint()) == outcome
    jsonschema.validate(json.loads(outcome.model_dump_json()), shop.Response.model_json_schema())
    assert dumped(shop.Response.model_validate_json(outcome.model_dump_json())) == expected


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"lock": threading.Lock()}, "holds a `lock`"),
        (pandas.DataFrame({"a": [1]}), "holds a `DataFrame`"),
        (({"n": n} for n in itertools.count()), "may never end"),
        ([itertools.repeat("x" * 10**6)], "may never end"),
        (circle := [], "holds itself"),
        ([10**5000], "more digits"),
    ],
    ids=range(6),
)
def test_a_result_that_cannot_be_recorded_says_why(value, reason):
    circle.append(circle)
    assert reason in returning(Any, value).failed_calls[0].message


def test_an_error_in_a_lazy_result_is_the_tools_own():
    def refuse(_):
        raise ToolError("No more pages")

    assert told(returning(list[int], map(refuse, [1]))) == ["No more pages"]


def test_only_an_aware_moment_is_promised_an_offset():
    def described(annotation):
        return json.dumps(source(annotation).Response.model_json_schema())

    assert '"date-time"' in described(datetime) and "date-time-local" in described(datetime)
    assert '"date-time"' not in described(pydantic.NaiveDatetime)
    assert "-local" not in described(pydantic.AwareDatetime)


class Table(sqlmodel.SQLModel, registry=registry()): ...


class Part(Table, table=True):
    id: int | None = sqlmodel.Field(default=None, primary_key=True)
    made: date
    stock: int = sqlmodel.Field(default=0, ge=0)


def test_rows_are_validated_recorded_and_restored(tmp_path):
    engine = sqlmodel.create_engine(f"sqlite:///{tmp_path}/parts.db")
    Table.metadata.create_all(engine)

    class Depot(BaseAgent):
        session: Any

        @tool
        def add(self, part: Part, close: bool = False) -> dict[str, list[Part]]:
            self.session.add(part)
            self.session.commit()
            if close:
                self.session.close()
            return {"added": [part]}

    part = {"made": "2027-01-02"}
    calls = [call("add", part=each) for each in (part, {**part, "stock": -1}, {**part, "stock": True}, {})]
    with sqlmodel.Session(engine) as session:
        outcome = Depot(model=calling(*calls, call("add", part=part, close=True)), session=session).run_sync(
            "go"
        )
        assert dumped(outcome) == {"added": [{"id": 1, "made": "2027-01-02", "stock": 0}]}
        assert [each.kind for each in outcome.failed_calls] == [*["invalid_arguments"] * 3, "invalid_output"]
        assert "refresh it" in outcome.failed_calls[-1].message
        text = outcome.model_dump_json()
        for again in (outcome, Depot.restore(outcome.checkpoint()), Depot.Response.model_validate_json(text)):
            assert again.model_dump_json() == text
            session.add(row := again.tool_responses[0].part)
            session.flush()
            assert (row.id, row.made) == (3, date(2027, 1, 2))
            session.rollback()
            session.expunge_all()
    engine.dispose()


def test_a_row_that_a_validator_looks_up_stays_in_its_session():
    with sqlmodel.Session() as session:
        session.add(row := Part(id=1, made=date.min))
        outcome = sending(Annotated[Part, pydantic.BeforeValidator(lambda _: row)], 1)
        assert outcome.tool_responses[0].value.id == 1
        assert row in session and outcome.tool_responses[0].value not in session


# Secrets


class Token(SecretStr):
    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return core_schema.no_info_after_validator_function(
            lambda text: cls(text), core_schema.str_schema(), serialization=core_schema.to_string_ser_schema()
        )


class Bare(SecretStr):
    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


class Card(BaseModel):
    number: str

    @pydantic.field_serializer("number")
    def last_digits(self, number):
        return number[-2:]


Starred = Annotated[str, PlainSerializer(lambda text: "*" * len(text))]


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [
        (Token, "MARKER"),
        (Bare, "MARKER"),
        (list[dataclasses.make_dataclass("Login", [("token", Token | None)])], [{"token": "MARKER"}]),
        (Card, {"number": "MARKER"}),
        (create_model("Form", pin=Starred), {"pin": "MARKER"}),
    ],
    ids=range(5),
)
@pytest.mark.filterwarnings("error")
async def test_what_one_place_masks_every_place_masks(annotation, sent):
    class Vault(BaseAgent[annotation]):
        @tool
        def put(self, value: annotation) -> None: ...

    model = calling(raw("put", json.dumps({"value": sent})), then=json.dumps(sent))
    async with Vault(model=model).stream("go") as run:
        events = [event.model_dump_json() async for event in run]
    restored = Vault.restore(run.outcome.checkpoint())
    assert restored == run.outcome and len(restored.tool_responses) == 1
    assert "MARKER" not in "".join([*events, run.outcome.model_dump_json(), restored.model_dump_json()])


def login(password, **more):
    return create_model("Login", user=str, password=password, **more)


@pytest.mark.parametrize(
    ("before", "value", "after", "expected"),
    [
        (SecretStr, "MARKER", str, MASK),
        (dict[str, Any], {"a": SecretStr("MARKER"), "b": "x"}, dict[str, str], {"a": MASK, "b": "x"}),
        (list[str | SecretStr], ["x", SecretStr("MARKER")], list[str], ["x", MASK]),
        (Starred, "MARKER", str, "******"),
        *(
            (
                login(hidden),
                {"user": "ada", "password": "MARKER"},
                login(str),
                {"user": "ada", "password": MASK},
            )
            for hidden in (SecretStr, (str, Field(exclude=True)))
        ),
        (pydantic.RootModel[list[SecretStr]], ["MARKER"], pydantic.RootModel[list[str]], [MASK]),
    ],
    ids=range(7),
)
def test_what_was_hidden_stays_hidden_when_the_type_changes(before, value, after, expected):
    restored = source(after).restore(returning(before, value).checkpoint())
    assert dumped(restored) == expected
    assert "MARKER" not in restored.model_dump_json()


def test_a_secret_that_no_mask_can_stand_for_does_not_open():
    with pytest.raises(CheckpointError, match="no longer fits"):
        source(int).restore(returning(pydantic.Secret[int], 1234).checkpoint())


def test_a_secret_outlives_other_changes_of_its_type():
    checkpoint = returning(
        login(SecretStr, id=UUID), {"user": "a", "password": "b", "id": UUID(int=1)}
    ).checkpoint()
    for changed in (login(SecretStr, id=UUID, new=(int, 3)), login(SecretStr, id=str), login(SecretStr)):
        output = source(changed).restore(checkpoint).tool_responses[0].output
        assert (type(output), output.password.get_secret_value()) == (changed, "b")


# Checkpoints


class Pair(NamedTuple):
    left: Any
    right: Any


class Quote(BaseModel):
    model_config = ConfigDict(extra="allow")
    units: int = 1
    _price: Decimal = Decimal(0)

    @computed_field
    @cached_property
    def total(self) -> Decimal:
        return self.units * self._price


def quote(price, **fields):
    made = Quote(**fields)
    made._price = price
    return made


class Entry(TypedDict):
    amount: Decimal | str


def nested(depth):
    return (nested(depth - 1),) if depth else ()


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Accept | Refuse], [Refuse(why="a"), Accept(why="a")]),
        (dict[int | str, Entry], {1: {"amount": "01"}, "$": {"amount": Decimal("1.0")}}),
        (list[Path | UUID | date | bytes | str], [Path("a"), "a", UUID(int=1), date.min, "0001-01-01", b"a"]),
        (list[int | Level | float], [1, Level.LOW, 1.0]),
        (Accept, create_model("Better", __base__=Accept, more=int)(why="a", more=1)),
        (Quote, quote(Decimal(5), more=(1,))),
        (datetime, datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))),
        (
            Any,
            [
                Pair({1}, Level.LOW),
                collections.Counter("a"),
                Refuse(why="a"),
                pydantic.HttpUrl("http://a.test"),
            ],
        ),
        (Any, {"$": "tuple", "value": {"$rejoinder.value": "{}"}}),
        (Any, nested(95)),
        (collections.defaultdict[str, list[Decimal | str]], collections.defaultdict(list, a=[Decimal(1)])),
        (create_model("Patch", a=(int | MISSING, MISSING), b=Decimal | str), {"b": Decimal(1)}),
    ],
    ids=range(12),
)
def test_a_checkpoint_gives_back_the_same_classes(annotation, value):
    outcome = returning(annotation, value)
    [before], [after] = (
        outcome.tool_responses,
        source(annotation).restore(outcome.checkpoint()).tool_responses,
    )
    assert (after.output, repr(after.output)) == (before.output, repr(before.output))
    assert after.model_dump_json(exclude_unset=True) == before.model_dump_json(exclude_unset=True)


def test_a_computed_field_outlives_state_that_cannot_be_saved():
    class Priced(BaseModel):
        _look_up: Any = None

        @computed_field
        def price(self) -> int:
            return self._look_up()

    priced = Priced()
    priced._look_up = lambda: 7
    restored = returning(Priced, priced)
    for _ in range(2):
        restored = source(Priced).restore(restored.checkpoint())
        assert dumped(restored) == {"price": 7}
        assert isinstance(restored.tool_responses[0].output, Priced)


def test_an_object_in_an_excluded_field_is_left_out_of_a_checkpoint():
    class Receipt(BaseModel, arbitrary_types_allowed=True):
        choice: Accept | Refuse
        lock: type(threading.Lock()) = Field(exclude=True)

    checkpoint = returning(Receipt, Receipt(choice=Refuse(why="a"), lock=threading.Lock())).checkpoint()
    output = source(Receipt).restore(checkpoint).tool_responses[0].output
    assert (output.choice, output.lock) == (Refuse(why="a"), None)


def test_a_value_that_only_its_serializer_can_write_is_read_by_its_validator():
    array = Annotated[
        numpy.ndarray,
        pydantic.PlainValidator(numpy.array),
        PlainSerializer(lambda array: array.tolist(), return_type=list[int]),
    ]
    checkpoint = returning(dict[str, array | None], {"a": numpy.array([1, 2])}).checkpoint()
    assert source(dict[str, array | None]).restore(checkpoint).tool_responses[0].output["a"].tolist() == [
        1,
        2,
    ]


def test_a_name_in_a_checkpoint_imports_nothing():
    checkpoint = returning(Any, Refuse(why="a")).checkpoint()
    renamed = checkpoint.replace(f"{Refuse.__module__}:Refuse", "tabnanny:NannyNag")
    assert renamed != checkpoint
    assert source(Any).restore(renamed).tool_responses[0].output == {"why": "a"}
    assert "tabnanny" not in sys.modules


class Times100:
    def __get_pydantic_core_schema__(self, source, handler):
        return core_schema.no_info_after_validator_function(lambda amount: amount * 100, handler(source))

    def apply(self, amount):
        return amount * 100


@pytest.mark.parametrize(
    "marker",
    [Times100(), pydantic.AfterValidator(Times100().apply), pydantic.BeforeValidator(Times100().apply)],
)
def test_a_changing_validator_of_any_make_is_applied_once(marker):
    outcome = sending(Annotated[int, marker], 5)
    assert sink(Annotated[int, marker]).restore(outcome.checkpoint()).tool_responses[0].value == 500
    assert_round_trips(outcome)


# Dumps


@pytest.mark.parametrize(
    "option", ["exclude_defaults", "exclude_unset", "exclude_computed_fields", "round_trip"]
)
def test_dump_options_reach_the_users_models(option):
    value = quote(Decimal(2))
    record = returning(Quote, value).tool_responses[0]
    assert (
        record.model_dump(**{option: True})["output"]
        == value.model_dump(**{option: True})
        != value.model_dump()
    )


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Starred], ["MARKER"]),
        (Card, {"number": "MARKER"}),
        (create_model("Form", pin=Starred, data=bytes), {"pin": "MARKER", "data": b"\xff"}),
        (login((str, Field(exclude=True))), {"user": "ada", "password": "MARKER"}),
    ],
    ids=range(4),
)
def test_serialize_as_any_reveals_nothing(annotation, value):
    [record] = returning(annotation, value).tool_responses
    assert record.model_dump_json(serialize_as_any=True) == record.model_dump_json()


def test_serialize_as_any_shows_a_subclass():
    base = create_model("Base", tags=set[str])
    [record] = returning(base, create_model("Sub", __base__=base, n=int)(tags=[], n=1)).tool_responses
    assert record.model_dump(serialize_as_any=True)["output"] == {"tags": set(), "n": 1}
    assert record.model_dump()["output"] == {"tags": set()}


async def test_a_partial_output_has_the_names_of_the_answer():
    class Clerk(
        BaseAgent[
            create_model("Line", sku_code=(str, Field(validation_alias="in", serialization_alias="out")))
        ]
    ): ...

    async with Clerk(model=ScriptedModel(['{"in": "a"}'])).stream("go") as run:
        partial = [event async for event in run if event.kind == "partial_output"][-1]
    assert partial.model_dump()["output"] == run.outcome.model_dump()["final_output"] == {"out": "a"}
    assert type(partial).model_validate_json(partial.model_dump_json()) == partial


class Invoice(BaseModel):
    due: datetime | None
    total: Annotated[Decimal, PlainSerializer(lambda total: f"{total:,.2f}")]
    tax: Annotated[Decimal, PlainSerializer(float)]

    @pydantic.field_serializer("due")
    def as_day(self, due, info):
        return due.strftime("%d %b %Y") if due else None


def written_by(annotation, serializer):
    return Annotated[annotation, PlainSerializer(serializer)]


@pytest.mark.parametrize(
    ("annotation", "sent", "is_public"),
    [
        (Invoice, {"due": "2027-01-04T00:00:00", "total": "1.5", "tax": "0.1"}, True),
        (written_by(datetime, lambda at: int(at.timestamp())), "2027-01-04T00:00:00Z", True),
        (list[written_by(UUID, str)], [str(UUID(int=7))], True),
        (written_by(date, lambda born: born.strftime("%Y")), "2001-02-03", False),
        (written_by(Decimal, lambda pay: "***"), "5", False),
        (written_by(Decimal, lambda pay: round(pay, -3)), "5", False),
        (written_by(Decimal, lambda pay: "***" if pay < 10 else str(pay)), "5", False),
        (written_by(Decimal, lambda pay, info: "***" if info.context else str(pay)), "5", False),
        (tuple[written_by(Decimal, str), Starred], ["5", "pin"], False),
    ],
    ids=range(9),
)
async def test_a_serializer_hides_what_the_model_wrote_unless_it_only_formats(annotation, sent, is_public):
    class Books(BaseAgent[annotation]):
        @tool
        def put(self, value: annotation) -> None: ...

    model = calling(raw("put", json.dumps({"value": sent})), then=json.dumps(sent))
    async with Books(model=model).stream("go") as run:
        kinds = {event.kind async for event in run}
    assert (json.loads(run.outcome.tool_responses[0].raw_kwargs) == {"value": sent}) is is_public
    assert ("text_delta" in kinds) is is_public
    assert Books.restore(run.outcome.checkpoint()) == run.outcome


@pytest.mark.filterwarnings("ignore:`json_encoders` is deprecated")
def test_json_encoders_may_mask_too():
    form = create_model("Form", __config__={"json_encoders": {str: lambda _: "*"}}, pin=str)
    assert "MARKER" not in sending(form, {"pin": "MARKER"}).model_dump_json()


SALES = pandas.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "year": [2026, 2027, 2027], "units": [1, 2, 4]})
BY_CITY = SALES.groupby("city").units.sum()


@pytest.mark.parametrize(
    ("annotation", "series", "expected"),
    [
        (Any, BY_CITY, {"Oslo": 5, "Rome": 2}),
        (dict[str, int], BY_CITY, {"Oslo": 5, "Rome": 2}),
        (dict[str, list[int]], {"all": BY_CITY}, {"all": [5, 2]}),
        (Any, SALES.groupby("year").units.sum(), {"2026": 1, "2027": 6}),
        (Any, SALES.units[SALES.year > 2026], [2, 4]),
        (dict[int, int], SALES.units[SALES.year > 2026], {"1": 2, "2": 4}),
        (Any, SALES.set_index("city").units, [["Oslo", 1], ["Rome", 2], ["Oslo", 4]]),
        (Any, SALES[:1].groupby(["city", "year"]).units.sum(), [[["Oslo", 2026], 1]]),
        (create_model("Sale", city=str, units=int), SALES.iloc[1], {"city": "Rome", "units": 2}),
    ],
    ids=range(9),
)
def test_a_series_keeps_its_labels_unless_the_type_is_a_list(annotation, series, expected):
    assert dumped(returning(annotation, series)) == expected


def test_the_member_that_needs_no_conversion_is_not_in_doubt():
    by_id, by_name = create_model("ById", key=int), create_model("ByName", key=str)
    assert sending(by_id | by_name, {"key": "1"}).tool_responses[0].value == by_name(key="1")


def test_a_list_that_fits_two_members_is_not_taken_for_the_first():
    keep, drop = create_model("Keep", id=int, days=(int, 1)), create_model("Drop", id=int, why=(str, ""))
    either = list[keep] | list[drop]
    assert "more than one" in sending(either, [{"id": 1}]).failed_calls[0].message
    assert type(sending(either, [{"id": 1}, {"id": 2, "why": "old"}]).tool_responses[0].value[0]) is drop
    assert sending(either, []).tool_responses[0].value == []


def test_root_models_of_one_type_are_look_alikes():
    class Keep(pydantic.RootModel[list[int]]): ...

    class Drop(pydantic.RootModel[list[int]]): ...

    with pytest.raises(DeclarationError, match="ambiguous-union"):
        sending(Keep | Drop, [1])


@pytest.mark.parametrize("alias", [pydantic.AliasChoices("town", "city"), pydantic.AliasPath("city")])
def test_an_envelope_is_not_an_empty_object_whatever_the_aliases(alias):
    place = create_model("Place", name=(str, Field("", validation_alias=alias)))
    assert answering(place, '{"result": {"city": "Oslo"}}').status == "failed"
    assert answering(place, '{"city": "Oslo"}').final_output.name == "Oslo"


@pytest.mark.parametrize("text", ["```json5\n[1]\n```", "```json\n[1]\n````"])
def test_rarer_fences_are_read(text):
    assert answering(list[int], text).final_output == [1]


def test_a_checkpoint_keeps_what_json_cannot_write_in_a_hidden_field():
    row = create_model("Row", size=(int, 1), hidden=(Any, Field(exclude=True)))
    for hidden in (["caf\udce9"], [float("inf")]):
        agent = source(row, row(hidden=hidden))
        restored = agent.restore(agent(model=calling(call("get"))).run_sync("go").checkpoint())
        output = restored.tool_responses[0].output
        assert (output.hidden, output.model_fields_set) == (hidden, {"hidden"})


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (written_by(Decimal, float) | str, "0150", "0150"),
        (written_by(Decimal, float) | str, Decimal("1.5"), 1.5),
        (written_by(UUID, str) | list[int] | None, [1], [1]),
    ],
)
def test_a_members_serializer_leaves_the_other_members_alone(annotation, value, expected):
    assert dumped(returning(annotation, value)) == expected


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Any, [{"id": 1, "name": "Ada"}]),
        (list[create_model("Person", name=str)], [{"name": "Ada"}]),
        (list[tuple[int, str]], [[1, "Ada"]]),
    ],
)
def test_the_rows_of_a_query_are_recorded_as_the_type_asks(annotation, expected):
    query, engine = "select 1 as id, 'Ada' as name", sqlmodel.create_engine("sqlite://")
    with engine.connect() as connection:
        cursor = connection.connection.cursor()
        cursor.row_factory = sqlite3.Row
        results = [connection.exec_driver_sql(query).all(), cursor.execute(query).fetchall()]
    engine.dispose()
    assert [dumped(returning(annotation, rows)) for rows in results] == [expected, expected]
