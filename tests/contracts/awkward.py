"""Agents whose names, types and descriptions are the ones that trip code generators."""

import dataclasses
import datetime
import enum
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from uuid import UUID

from pydantic import (
    AnyUrl,
    BaseModel,
    ConfigDict,
    Discriminator,
    JsonValue,
    PlainSerializer,
    RootModel,
    SecretStr,
    Tag,
    computed_field,
    create_model,
    model_serializer,
)
from pydantic import Field as Note
from typing_extensions import TypeAliasType, TypedDict

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call

HOSTILE = 'ends */ here; """ \\ <b>{{ x }}</b> `${y}` \u2028 \x00 café\n@ts-ignore\n@internal "'


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Ratio(enum.Enum):
    HALF = 0.5
    NONE = None


class Side(enum.StrEnum):
    LEFT = "le*/ft"
    RIGHT = 'ri"ght\u2028'


class Field(BaseModel):
    __doc__ = HOSTILE
    date: datetime.date = Note(description=HOSTILE)
    from_: str = Note("x", alias="from")
    content_type: str = Note("", serialization_alias="Content-Type")
    copied: int = Note(0, alias="copy")
    config: int = Note(0, alias="model_config")
    reference: str = Note("#/$defs/Nothing", alias="$ref")
    hidden: str = Note("", exclude=True)
    same_as_a_class: int = Note(0, alias="Record")


class Record(BaseModel):
    model_config = ConfigDict(extra="allow")
    list: list[Field]

    @computed_field
    @property
    def count(self) -> int:
        return len(self.list)


class Usage(BaseModel):
    minutes: int


class Größe(BaseModel):
    model_config = ConfigDict(regex_engine="python-re")
    code: Annotated[str, Note(pattern="^(?!tmp)")]


class Sparse(BaseModel):
    note: str | None = None

    @model_serializer(mode="wrap")
    def _without_nulls(self, dump):
        return {key: value for key, value in dump(self).items() if value is not None}


class Point(NamedTuple):
    x: int
    y: float = 0.0


class Options(TypedDict):
    level: Level
    label: NotRequired[str]


@dataclasses.dataclass
class Span:
    length: datetime.timedelta
    at: datetime.time = datetime.time(9)


class Tags(RootModel[list[str]]):
    pass


Tree = TypeAliasType("Tree", "list[Tree] | int")
Empty = create_model("Empty")
Tabby = create_model("Tabby", kind=(Literal["cat"], "cat"), coat=(Literal["tabby"], "tabby"))
Ginger = create_model("Ginger", kind=(Literal["cat"], "cat"), coat=(Literal["ginger"], "ginger"))
Dog = create_model("Dog", kind=(Literal["dog", "wolf"], "dog"))
Pet = Annotated[Annotated[Tabby | Ginger, Discriminator("coat")] | Dog, Discriminator("kind")]
V1, V2 = (create_model(f"V{n}", version=(Literal[n], n)) for n in (1, 2))
Picked = Annotated[Annotated[Empty, Tag("a")] | Annotated[Usage, Tag("b")], Discriminator(lambda _: "b")]


class Everything(BaseModel):
    record: Record
    usage: Usage
    size: Größe
    sparse: Sparse
    point: Point
    options: Options
    span: Span
    tags: Tags
    tree: Tree
    empty: Empty
    pet: Pet
    versioned: Annotated[V1 | V2, Discriminator("version")]
    picked: Picked
    ratios: list[Ratio]
    by_side: dict[Side, int]
    by_level: dict[Level, int]
    by_id: dict[UUID, Decimal]
    by_code: dict[Annotated[str, Note(pattern="^a")], int]
    nothing: tuple[()]
    none: None
    blob: Annotated[bytes, Note(max_length=2)]
    secret: Annotated[SecretStr, Note(max_length=4)]
    url: AnyUrl
    anything: JsonValue
    stamp: Annotated[datetime.date, PlainSerializer(datetime.date.toordinal, return_type=int)]


EVERYTHING = Everything(
    record=Record(list=[Field(date=datetime.date(2026, 1, 2))], other=1),
    usage=Usage(minutes=1),
    size=Größe(code="a"),
    sparse=Sparse(),
    point=Point(1),
    options={"level": Level.HIGH},
    span=Span(datetime.timedelta(hours=1)),
    tags=Tags(["a"]),
    tree=[1, [2, []]],
    empty=Empty(),
    pet=Ginger(),
    versioned=V2(),
    picked=Usage(minutes=2),
    ratios=list(Ratio),
    by_side={Side.RIGHT: 1},
    by_level={Level.LOW: 1},
    by_id={UUID(int=1): Decimal("1E+3")},
    by_code={"ab": 1},
    nothing=(),
    none=None,
    blob=b"\x89\xff",
    secret=SecretStr("abc"),
    url="http://localhost/a",
    anything={"a": [1, None]},
    stamp=datetime.date(2026, 1, 2),
)


class Scorer(BaseAgent):
    output_schema = {
        "type": "object",
        "description": HOSTILE,
        "properties": {
            "score": {"type": ["integer", "null"], "minimum": 0},
            "detail": {"properties": {"why": {"type": "string"}}, "required": ["why"]},
            "parts": {"type": "array", "items": {"$ref": "#"}},
            "either": {"oneOf": [{"type": "string"}, {"type": "object", "required": ["a"]}]},
            "free": True,
        },
        "required": ["score"],
        "additionalProperties": False,
    }


class AwkwardInput(BaseModel):
    question: str
    sides: set[Side] = {Side.LEFT, Side.RIGHT}
    budget: Decimal = Decimal(1)


class Awkward(BaseAgent[Usage, AwkwardInput]):
    __doc__ = HOSTILE
    instructions = "CONFIDENTIAL instructions"
    confidential_dependency: str = "CONFIDENTIAL value"
    scorer: Scorer
    again: "Awkward | None" = None

    @tool(HOSTILE, name="files.read*/")
    def read(self, _from: Side, output: Usage, key: SecretStr = SecretStr("CONFIDENTIAL")) -> Everything:
        return EVERYTHING

    @tool(external=True)
    def ask(self, pet: Pet, tree: Tree, limit: Annotated[int, Note(alias="page-size")] = 3) -> Any: ...

    @tool("CONFIDENTIAL description", private=True)
    def confidential_tool(self, confidential_parameter: Level) -> create_model("ConfidentialResult"): ...


def awkward():
    score = {"score": None, "detail": {"why": "x"}, "parts": [{"score": 1, "free": [1]}], "either": {"a": 1}}
    scorer = Scorer(model=ScriptedModel([score]))
    read = call("files.read*/", _from=Side.LEFT, output={"minutes": 1})
    ask = call("ask", pet={"kind": "wolf"}, tree=[[1]])
    inner = Awkward(model=ScriptedModel([[read, ask], Usage(minutes=2)]), scorer=scorer)
    calls = [read, call("scorer", prompt="go"), call("again", question="q"), call("missing")]
    return Awkward(model=ScriptedModel([calls, Usage(minutes=1)]), scorer=scorer, again=inner)
