"""A contract as the text of a file, in each format."""

from dataclasses import replace
from typing import Literal, TypeAlias, assert_never

from ...compiled import CompiledAgent
from ...json_schema.files import json_text
from ...json_schema.keywords import Schema
from ...json_schema.references import reference, repoint
from ...json_schema.walk import rewrite
from ...printing.from_schema import read_type
from ...printing.typescript import declaration
from .chat import chat_types
from .document import MANIFEST, NOTICE, Contract, contract_of
from .standard import to_standard

Format: TypeAlias = Literal["json-schema", "openapi", "typescript", "typescript-client", "python"]

VERSION = 2
"""Of the `json-schema` format. Every release must be able to `diff` what earlier ones wrote."""
FAILURES = ("Failure", "FailedCall")
"""The definitions whose `kind` may gain values in any release."""


def text_of(agent: CompiledAgent, format: Format) -> str:
    contract = contract_of(agent)
    definitions = contract.definitions
    definitions = definitions | {name: _with_any_kind(definitions[name]) for name in FAILURES}
    if format in ("typescript", "typescript-client"):
        definitions |= chat_types(agent, contract.manifest["outcome"], definitions)
    contract = replace(contract, definitions=definitions)
    match format:
        case "json-schema":
            return json_text(_json_schema(contract))
        case "openapi":
            return json_text(_openapi(contract))
        case "typescript":
            return _typescript(contract)
        case "typescript-client":
            from .client import with_client  # jinja2 is slow to import

            return with_client(agent, contract, _typescript)
        case "python":
            from .python import Module  # jinja2 is slow to import

            return Module(definitions).render()
    assert_never(format)


def _typescript(contract: Contract) -> str:
    definitions = contract.definitions
    types = (declaration(name, read_type(each, definitions)) for name, each in definitions.items())
    return "\n\n".join([f"// {NOTICE}", *types]) + "\n"


def _with_any_kind(failure: Schema) -> Schema:
    """A reader must take the kinds of a later release. Today's stay listed, for editors to offer."""
    fields = failure["properties"]
    return failure | {"properties": fields | {"kind": {"anyOf": [fields["kind"], {"type": "string"}]}}}


def _json_schema(contract: Contract) -> Schema:
    """Its root accepts any outcome. This is the form that `diff` reads."""
    root = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": NOTICE,
        MANIFEST: {"version": VERSION} | contract.manifest,
        "title": contract.agent,
        "description": contract.description,
        **reference(contract.manifest["outcome"]),
    }
    definitions = {name: rewrite(each, to_standard) for name, each in contract.definitions.items()}
    return to_standard(root) | {"$defs": definitions}


def _openapi(contract: Contract) -> Schema:
    pointer = "#/components/schemas/{}".format
    info = {"title": contract.agent, "summary": NOTICE, "description": contract.description}
    return {
        "openapi": "3.1.0",
        "info": info | {"version": str(VERSION)},
        "paths": {},
        "components": {
            "schemas": {name: repoint(each, pointer) for name, each in contract.definitions.items()}
        },
    }
