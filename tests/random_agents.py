"""Hypothesis strategies for types, their values, and agents made from them."""

import dataclasses
import datetime
import enum
import inspect
import keyword
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    Secret,
    SecretStr,
    SerializeAsAny,
    computed_field,
    create_model,
    field_serializer,
    field_validator,
)
from typing_extensions import TypedDict

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call

T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Page(BaseModel, Generic[T]):
    items: list[T]


class Node(BaseModel):
    label: str
    children: list["Node"]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    made_on: datetime.date = Field(alias="madeOn")

    @computed_field
    @property
    def year(self) -> int:
        return self.made_on.year


@dataclasses.dataclass
class Kind:
    """An annotation, and a strategy for its values."""

    annotation: Any
    values: st.SearchStrategy


_TEXT = st.text(max_size=6)
_INTEGERS = st.integers(-(2**53), 2**53)
_HASHABLE = [
    Kind(int, _INTEGERS),
    Kind(str, _TEXT),
    Kind(bool, st.booleans()),
    Kind(float, st.floats(allow_nan=False, allow_infinity=False)),
    Kind(UUID, st.uuids()),
    Kind(Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    Kind(datetime.date, st.dates()),
    Kind(datetime.datetime, st.datetimes(timezones=st.sampled_from([None, datetime.UTC]))),
    Kind(datetime.timedelta, st.timedeltas(datetime.timedelta(-999), datetime.timedelta(999))),
    Kind(Path, st.sampled_from([Path("a"), Path("a", "b.txt")])),
    Kind(Colour, st.sampled_from(Colour)),
    Kind(Literal["a", "b", 3], st.sampled_from(["a", "b", 3])),
    Kind(Annotated[int, Field(ge=1, le=9)], st.integers(1, 9)),
]
_NODES = st.recursive(
    st.builds(Node, label=_TEXT, children=st.just([])),
    lambda inner: st.builds(Node, label=_TEXT, children=st.lists(inner, max_size=2)),
    max_leaves=3,
)
_PETS = st.builds(Cat, lives=_INTEGERS) | st.builds(Dog)
_LEAVES = [*_HASHABLE, Kind(Node, _NODES), Kind(Annotated[Cat | Dog, Field(discriminator="kind")], _PETS)]
# A model writes neither base64 inside a user's model nor computed fields, so these are only returned.
_RETURNED_LEAVES = [Kind(bytes, st.binary(max_size=4)), Kind(Strict, st.builds(Strict, madeOn=st.dates()))]


def _containers(kind):
    inner, values = kind.annotation, kind.values
    box = create_model("Box", content=(inner, ...))
    pair = dataclasses.make_dataclass("Pair", [("left", inner), ("right", int)])
    entry = TypedDict("Entry", {"value": inner})  # noqa: UP013
    return st.sampled_from(
        [
            Kind(list[inner], st.lists(values, max_size=2)),
            Kind(inner | None, st.none() | values),
            Kind(dict[str, inner], st.dictionaries(_TEXT, values, max_size=2)),
            Kind(tuple[inner, bool], st.tuples(values, st.booleans())),
            Kind(box, st.builds(box, content=values)),
            Kind(Page[inner], st.builds(Page[inner], items=st.lists(values, max_size=2))),
            Kind(pair, st.builds(pair, values, _INTEGERS)),
            Kind(entry, st.fixed_dictionaries({"value": values})),
        ]
    )


def kinds(leaves=_LEAVES):
    sets = st.sampled_from(_HASHABLE).map(lambda k: Kind(set[k.annotation], st.sets(k.values, max_size=2)))
    return st.recursive(
        st.sampled_from(leaves) | sets, lambda inner: inner.flatmap(_containers), max_leaves=3
    )


SECRET = "MARKER"


@dataclasses.dataclass
class Sample:
    """One value of a type whose JSON alone does not tell what the value is."""

    annotation: Any
    given: Any
    """What a model writes, or a tool returns."""
    value: Any
    """What that is once it is validated."""


class Price(BaseModel):
    cents: int
    card: str

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100

    @field_serializer("card")
    def last_digit(self, card):
        return card[-1]


Won, Lost = (create_model(name, score=(int, ...)) for name in ("Won", "Lost"))
Routed = create_model("Routed", __base__=Lost, margin=(int, ...))
Login = create_model("Login", user=(str, ...), password=(str, Field(exclude=True)))


def _writable_samples(n):
    text = f"{SECRET}{n}"
    login = {"user": "ada", "password": text}
    return [
        Sample(SecretStr, text, SecretStr(text)),
        Sample(Secret[list[str]], [text], Secret([text])),
        Sample(Login, login, Login(**login)),
        Sample(Annotated[str, PlainSerializer(lambda text: text[-1])], text, text),
        Sample(Annotated[Path, PlainSerializer(lambda path: path.name)], f"{text}/a", Path(text, "a")),
        Sample(Price, {"cents": n, "card": text}, Price(cents=n, card=text)),
        Sample(Annotated[int, AfterValidator(lambda n: n + 1)], n, n + 1),
        Sample(Annotated[str, BeforeValidator("<{}>".format)], n, f"<{n}>"),
        Sample(set[str], [*f"{n}xyz"], {*f"{n}xyz"}),
    ]


def _look_alike_samples(n):
    day, secret = datetime.date.fromordinal(n + 1), SecretStr(f"{SECRET}{n}")
    unions = [
        (Won | Lost, [Won(score=n), Lost(score=n), Routed(score=n, margin=1)]),
        (SerializeAsAny[Lost], [Routed(score=n, margin=1)]),
        (Decimal | str | int, [Decimal(n), f"0{n}", n]),
        (str | datetime.date | Colour, [day, str(day), Colour.RED, "red"]),
        (list[int] | tuple[int, ...] | set[int], [[n], (n,), {n}]),
        (str | SecretStr, [secret, str(n)]),
        (Any, [secret, day, (n, Lost(score=n)), Login(user="ada", password=SECRET)]),
    ]
    return [Sample(annotation, value, value) for annotation, values in unions for value in values]


def _holders(sample):
    inner, given, value = sample.annotation, sample.given, sample.value
    box = create_model("Box", content=(inner, Field(alias="Content")))
    pair = dataclasses.make_dataclass("Pair", [("left", inner), ("right", int)])
    entry = TypedDict("Entry", {"value": inner})  # noqa: UP013
    return st.sampled_from(
        [
            Sample(list[inner], [given, given], [value, value]),
            Sample(inner | None, given, value),
            Sample(dict[int, inner], {1: given}, {1: value}),
            Sample(tuple[inner, bool], [given, True], (value, True)),
            Sample(box, {"Content": given}, box.model_construct(content=value)),
            Sample(pair, {"left": given, "right": 1}, pair(value, 1)),
            Sample(entry, {"value": given}, {"value": value}),
        ]
    )


@st.composite
def samples(draw, *, returned=False):
    """Only a tool's own code can choose between look-alike members, so those are only `returned`."""
    n = draw(st.integers(0, 999))
    sample = draw(st.sampled_from([*_writable_samples(n), *(_look_alike_samples(n) if returned else ())]))
    for _ in range(draw(st.integers(0, 3))):
        sample = draw(_holders(sample))
    return sample


_AWKWARD = "output output_ tool schema json model_config _from title type default properties copy date list"
_NAMES = st.sampled_from(_AWKWARD.split()) | st.from_regex("[a-z]{1,5}", fullmatch=True).filter(
    lambda name: name != "self" and not keyword.iskeyword(name)
)


def make_tool(parameters, returns, result, **options):
    async def method(self, **arguments):
        return result

    declared = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
    for name, annotation in parameters.items():
        declared.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation))
    method.__signature__ = inspect.Signature(declared, return_annotation=returns)
    return tool(**options)(method)


@dataclasses.dataclass
class RandomAgent:
    """An instance whose script calls each tool once, then each link, and then answers."""

    agent: BaseAgent
    expected: list[tuple[str, dict[str, Any], Any]]
    """The name, arguments and output of each call."""
    final_output: Any


@st.composite
def random_agents(draw, name="Top", depth=1, gated=False):
    """With `gated`, some tools need approval."""
    namespace, expected = {"__annotations__": {}, "__module__": __name__}, []
    for index in range(draw(st.integers(0, 3))):
        parameters = draw(st.dictionaries(_NAMES, kinds(), max_size=3))
        returns = draw(kinds([*_LEAVES, *_RETURNED_LEAVES]))
        arguments = {parameter: draw(kind.values) for parameter, kind in parameters.items()}
        result = draw(returns.values)
        annotations = {parameter: kind.annotation for parameter, kind in parameters.items()}
        approval = gated and draw(st.booleans())
        namespace[f"tool_{index}"] = make_tool(
            annotations, returns.annotation, result, needs_approval=approval
        )
        expected.append((f"tool_{index}", arguments, result))
    links = {}
    for index in range(draw(st.integers(0, 2)) if depth else 0):
        links[f"link_{index}"] = draw(random_agents(f"{name}{'AB'[index]}", depth - 1, gated)).agent
        namespace["__annotations__"][f"link_{index}"] = type(links[f"link_{index}"])
    output = draw(kinds())
    final_output = draw(output.values.filter(lambda value: output.annotation is not str or value.strip()))
    calls = [call(tool_name, **arguments) for tool_name, arguments, _ in expected]
    calls += [call(link, prompt="go") for link in links]
    answer = final_output if output.annotation is str else call("", value=final_output).arguments[9:-1]
    base = BaseAgent[output.annotation]
    cls = type(name, (BaseAgent,), {**namespace, "__orig_bases__": (base,)})
    model = ScriptedModel([calls, answer] if calls else [answer])
    return RandomAgent(cls(model=model, **links), expected, final_output)
