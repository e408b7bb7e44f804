"""A contract as a JSON Schema whose root accepts any outcome. This is the form that `diff` reads."""

from typing import Any

from pydantic_core import to_json

from .document import MANIFEST, NOTICE, Contract
from .schemas import reference


def emit(contract: Contract) -> str:
    return json_text(
        {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$comment": NOTICE,
            "title": contract.agent,
            "description": contract.description,
            MANIFEST: contract.manifest,
            **reference(contract.manifest["outcome"]),
            "$defs": contract.definitions,
        }
    )


def json_text(document: Any) -> str:
    return to_json(document, indent=2, inf_nan_mode="null").decode() + "\n"
