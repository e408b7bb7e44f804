"""One test for each thing that `values/internals.py` assumes of pydantic."""

import dataclasses
import inspect
from typing import Annotated

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, TypeAdapter, field_serializer, field_validator, model_validator
from pydantic_core import core_schema

from rejoinder_compiler.values import internals
from rejoinder_compiler.values.schema_nodes import is_masked, map_children


class Box(BaseModel):
    size: int


def test_every_key_that_holds_a_schema_is_known():
    keys = {
        key
        for name, kind in inspect.getmembers(core_schema, inspect.isclass)
        if not name.endswith("SerSchema")
        for key, hint in getattr(kind, "__annotations__", {}).items()
        if any(word in str(hint) for word in ("CoreSchema", "Field]", "Parameter]"))
    }
    # That one only describes, and no value passes through it.
    assert keys - internals.CHILD_KEYS == {"json_schema_input_schema"}


def test_a_variant_of_a_model_is_used_and_not_its_prebuilt_parts():
    def as_text(node):
        if node["type"] == "int":
            return {"type": "str", "serialization": core_schema.plain_serializer_function_ser_schema(len)}
        return map_children(node, as_text)

    variant = as_text(dict(Box.__pydantic_core_schema__))
    box = internals.build_validator(variant, None).validate_python({"size": "abc"})
    assert internals.build_serializer(variant, None).to_python(box) == {"size": 3}


@pytest.mark.parametrize("secret", [pydantic.SecretStr, pydantic.SecretBytes, pydantic.Secret[list[int]]])
def test_each_secret_has_a_known_serializer(secret):
    assert is_masked(TypeAdapter(secret).core_schema)
    assert not is_masked(TypeAdapter(pydantic.HttpUrl).core_schema)


def test_pydantics_own_functions_are_told_by_their_package():
    bounded = Annotated[int, pydantic.AfterValidator(abs), pydantic.Field(gt=1)]
    assert internals.from_pydantic(TypeAdapter(bounded).core_schema["function"]["function"])
    assert not internals.from_pydantic(type("Mine", (), {"__module__": "pydantic_models"}))


def test_encoded_bytes_are_known_by_their_validator():
    for annotation, expected in [(pydantic.Base64Bytes, True), (pydantic.Base64Str, False)]:
        function = TypeAdapter(annotation).core_schema["function"]["function"]
        assert internals.encodes_bytes(function) is expected


def test_a_plain_validator_keeps_the_declared_type():
    schema = TypeAdapter(Annotated[int, pydantic.PlainValidator(int)]).core_schema
    assert internals.type_behind(schema) == {"type": "int"}


@pytest.mark.parametrize("base", [BaseModel, object])
def test_decorated_functions_are_found(base):
    class Line(base):
        size: int

        @field_validator("size")
        @classmethod
        def check(cls, size): ...

        @model_validator(mode="after")
        def whole(self): ...

        @field_serializer("size")
        def write(self, size): ...

    cls = Line if base is BaseModel else dataclasses.dataclass(Line)
    for kind, name in [
        ("field_validator", "check"),
        ("model_validator", "whole"),
        ("field_serializer", "write"),
    ]:
        assert [each.__name__ for each in internals.decorated(cls, f"{kind}s")] == [name]
    assert internals.serialized_fields(cls) == {"size"}


def test_metadata_changes_the_json_schema():
    def described(metadata):
        return pydantic.json_schema.GenerateJsonSchema().generate({"type": "int", "metadata": metadata})

    assert described({internals.JSON_SCHEMA_UPDATES: {"title": "A"}}) == {"type": "integer", "title": "A"}
    assert described({internals.JSON_SCHEMA_FUNCTIONS: [lambda *_: {"const": 1}]}) == {"const": 1}


def test_a_new_model_has_every_slot_of_a_validated_one():
    class Open(Box):
        model_config = ConfigDict(extra="allow")
        _note: str = "a"

    made, validated = internals.new_model(Open, {"size": 1}, ["size"], {}, {"_note": "a"}), Open(size=1)
    for slot in BaseModel.__slots__:
        assert getattr(made, slot) == getattr(validated, slot)
