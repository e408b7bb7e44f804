"""A result's schema is made only when it is asked for, yet one that cannot be made is refused at once."""

from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, computed_field, create_model

from rejoinder import BaseAgent, DeclarationError, tool
from rejoinder.contracts import export


def refuse(*args):
    raise ValueError("no schema")


class OwnSchema(BaseModel):
    __get_pydantic_json_schema__ = classmethod(refuse)


class Computed(BaseModel):
    @computed_field
    def more(self) -> OwnSchema: ...


class Root(RootModel[int]):
    root: int = Field(json_schema_extra=refuse)


class TwiceExtended(RootModel[int]):
    model_config = ConfigDict(json_schema_extra={"format": "a"})
    root: int = Field(json_schema_extra={"format": "b"})


def nested(levels):
    model = int
    for level in range(levels):
        model = create_model(f"Level{level}", inner=(model | None, None))
    return model


def returning(result):
    class Shop(BaseAgent):
        @tool
        def find(self) -> result: ...

    return Shop


@pytest.mark.parametrize(
    "result",
    [
        OwnSchema,
        Computed,
        Root,
        TwiceExtended,
        Literal[b"\xff"],
        Annotated[int, Field(json_schema_extra=refuse)],
        Annotated[int, Field(json_schema_extra={"format": object()})],
        create_model("Extended", __config__=ConfigDict(json_schema_extra=refuse)),
        create_model("Opaque", __config__=ConfigDict(arbitrary_types_allowed=True), kind=type(iter(()))),
    ],
)
def test_a_result_without_a_schema_is_refused_when_the_class_is_defined(result):
    with pytest.raises(DeclarationError, match="no-json-form"):
        returning(create_model("Page", items=list[result], other=dict[str, Any]))


@pytest.mark.parametrize("levels", [5, 11, 31])
def test_a_deep_result_is_refused_or_can_be_exported(levels):
    try:
        agent = returning(nested(levels))
    except DeclarationError:
        assert levels > 11
    else:
        assert '"Level0"' in export(agent)
