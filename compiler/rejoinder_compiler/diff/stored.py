"""Reads a saved `json-schema` export, and refuses anything else."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import PydanticSerializationError, to_json
from typing_extensions import TypeAliasType, TypedDict

from ..emit.contracts.document import MANIFEST
from ..emit.contracts.formats import FAILURES, VERSION
from ..emit.contracts.standard import from_standard
from ..json_schema.files import SourceError, parse_json, read_json
from ..json_schema.keywords import BOUNDS, COUNTS, ONE_SCHEMA, SCHEMA_LIST, SCHEMA_MAP, Schema
from ..json_schema.references import names_in

NOTHING: Schema = {"anyOf": []}
"""How the schema `false` is read. `true` is read as `{}`."""

HOW = "write one with `rejoinder export TARGET --format json-schema`"


class ContractError(ValueError):
    """The text is not a contract that this release can compare."""


def _as_object(schema: Any) -> Any:
    return {} if schema is True else NOTHING if schema is False else from_standard(schema)


def _as_list(types: Any) -> Any:
    return [types] if isinstance(types, str) else types


class _Discriminator(TypedDict):
    propertyName: str


_Type: TypeAlias = Literal["null", "boolean", "integer", "number", "string", "array", "object"]
_Schema: Any = TypeAliasType("_Schema", "Annotated[_Keywords, BeforeValidator(_as_object)]")
_KEYWORDS = {
    **dict.fromkeys(ONE_SCHEMA, _Schema),
    **dict.fromkeys(SCHEMA_LIST, list[_Schema]),
    **dict.fromkeys((*SCHEMA_MAP, "$defs"), dict[str, _Schema]),
    **dict.fromkeys(("$ref", "title", "format", "pattern"), str),
    **dict.fromkeys(BOUNDS, int | float),
    **dict.fromkeys(COUNTS, int),
    "multipleOf": Annotated[int | float, Field(gt=0)],
    "type": Annotated[list[_Type], BeforeValidator(_as_list)],
    "enum": list[Any],
    "required": list[str],
    "uniqueItems": bool,
    "discriminator": _Discriminator,
}
_Keywords: Any = with_config(ConfigDict(extra="allow", strict=True, allow_inf_nan=False))(
    TypedDict("_Keywords", _KEYWORDS, total=False)  # type: ignore[operator]
)
_DOCUMENT = TypeAdapter[Schema](_Schema)


class StoredTool(BaseModel, strict=True):
    arguments: str
    can_pause: bool


class StoredAgent(BaseModel, strict=True):
    input: str
    tools: dict[str, StoredTool]
    links: dict[str, str]
    is_workflow: bool = False
    handoffs: list[str] = []
    not_offered: list[str] = []
    public_state: dict[str, str | None] = {}
    """The definition that a stored value must fit, if it is published."""
    state_digests: dict[str, str] = {}
    """Of each state's type, by the digest of its name. Private state is here alone."""


class Manifest(BaseModel, strict=True):
    version: int
    agent: str
    event: str
    agents: dict[str, StoredAgent]


@dataclass(frozen=True, slots=True)
class Stored:
    origin: str
    """What errors call it."""
    root: Schema
    definitions: dict[str, Schema]
    manifest: Manifest

    def damaged(self, cause: str) -> ContractError:
        return _damaged(self.origin, cause)


def read_contract(source: Path | bytes, origin: str) -> Stored:
    try:
        document = read_json(source) if isinstance(source, Path) else parse_json(source, origin)
    except OSError as error:
        raise ContractError(f"cannot read {origin}: {error.strerror}; check the path, or {HOW}") from None
    except SourceError as error:
        raise ContractError(f"{error}. If it is not a contract, {HOW}") from None
    header = from_standard(document).get(MANIFEST) if isinstance(document, dict) else None
    if not isinstance(header, dict):
        is_openapi = isinstance(document, dict) and "openapi" in document
        cause = "it is an OpenAPI document" if is_openapi else f"it has no `{MANIFEST}` entry"
        raise ContractError(f"{origin} is not a contract: {cause}; {HOW}")
    if type(version := header.get("version")) is not int:
        raise _damaged(origin, "its format version is not a whole number")
    if not 1 <= version <= VERSION:
        raise ContractError(
            f"{origin} has format version {version}; this release reads up to {VERSION}, so upgrade rejoinder"
        )
    try:
        manifest, root = Manifest.model_validate(header), _DOCUMENT.validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(origin, f"{'/'.join(map(str, first['loc'])):.200}: {first['msg']}") from None
    try:
        to_json(document)
    except (PydanticSerializationError, UnicodeError) as error:  # half a surrogate pair, say
        raise _damaged(origin, ascii(str(error))[1:-1]) from None
    contract = Stored(origin, root, root.pop("$defs", {}), manifest)
    _check_names(contract)
    for name in FAILURES:  # their kinds are the library's to add to
        contract.definitions.get(name, {}).get("properties", {})["kind"] = {"type": ["string"]}
    return contract


def _check_names(contract: Stored) -> None:
    manifest = contract.manifest
    agents, used = [manifest.agent], [manifest.event]
    for agent in manifest.agents.values():
        agents += agent.links.values()
        used += [agent.input, *(tool.arguments for tool in agent.tools.values())]
        used += [name for name in agent.public_state.values() if name is not None]
    for schema in (contract.root, *contract.definitions.values()):
        used += names_in(schema)
    if "$ref" not in contract.root:
        raise contract.damaged("its root has no `$ref`")
    for names, known in ((agents, manifest.agents), (used, contract.definitions)):
        if missing := [name for name in names if name not in known]:
            raise contract.damaged(f"it refers to {missing[0]!r}, which it does not define")


def _damaged(origin: str, cause: str) -> ContractError:
    return ContractError(f"{origin} is damaged: {cause}. Restore it, or {HOW}")
