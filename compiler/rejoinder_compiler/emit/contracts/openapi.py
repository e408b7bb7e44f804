"""A contract as the components of an OpenAPI 3.1 document."""

from .document import NOTICE, VERSION, Contract
from .json_schema import json_text
from .schemas import repoint


def emit(contract: Contract) -> str:
    schemas = {
        name: repoint(schema, "#/components/schemas/{}".format)
        for name, schema in contract.definitions.items()
    }
    info = {"title": contract.agent, "summary": NOTICE, "description": contract.description}
    return json_text(
        {
            "openapi": "3.1.0",
            "info": info | {"version": str(VERSION)},
            "paths": {},
            "components": {"schemas": schemas},
        }
    )
