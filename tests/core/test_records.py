import copy
import json
import logging
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from http import HTTPStatus
from typing import Annotated, Any, Literal

import pytest
from fastapi import FastAPI
from fastapi.exceptions import ResponseValidationError
from fastapi.testclient import TestClient
from openapi_spec_validator import validate
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    SecretStr,
    ValidationError,
    create_model,
    field_serializer,
    field_validator,
)

from rejoinder import AgentResponse, BaseAgent, ToolError, ToolResponse, tool
from rejoinder.testing import call
from scripts import assert_round_trips, calling, raw, told


def returning(annotation, value):
    class Shop(BaseAgent):
        @tool
        def get(self) -> annotation:
            return value

    return Shop(model=calling(call("get"))).run_sync("go")


class Quote(BaseModel):
    price: float


class Renamed(BaseModel):
    size: int = Field(validation_alias="in", serialization_alias="out")


class Blob(BaseModel):
    data: bytes
    anything: Any = None


class Doubling(BaseModel):
    size: int
    tags: Annotated[list[str], BeforeValidator(lambda text: text.split(","))]

    @field_validator("size")
    @classmethod
    def double(cls, size):
        return size * 2


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Stock(BaseModel):
    count: int = Field(ge=1)


@dataclass
class Sized:
    size: Literal["small", "large"]
    price: Decimal = 5


@dataclass
class Wrapped:
    data: bytes


@pytest.mark.parametrize(
    ("annotation", "value", "sent"),
    [
        (Quote, Quote(price=2), '{"price":2.0}'),
        (dict, {"ok": True, "next": None}, '{"ok":true,"next":null}'),
        (str, 'plain "text"', 'plain "text"'),
        (None, None, "null"),
        (bytes, b"\x89\xff", '"if8="'),
        (Blob, Blob(data=b"\x89\xff"), '{"data":"if8=","anything":null}'),
        (Wrapped, Wrapped(b"\x89\xff"), '{"data":"if8="}'),
        (Renamed, Renamed(**{"in": 1}), '{"out":1}'),
        (Doubling, Doubling(size=1, tags="a,b"), '{"size":2,"tags":["a","b"]}'),
        (dict[Literal[1, 2], int], {1: 5}, '{"1":5}'),
        (dict[HTTPStatus, int], {HTTPStatus.OK: 5}, '{"200":5}'),
        (dict[int | None, int], {None: 5}, '{"None":5}'),
        (Annotated[bytes, Field(max_length=2)], b"\x89\xff", '"if8="'),
        (Open, Open(more=[1]), '{"more":[1]}'),
    ],
)
def test_outputs_are_held_sent_as_json_and_load_again(annotation, value, sent):
    response = returning(annotation, value)
    assert response.tool_responses[0].output == value
    assert told(response) == [sent]
    assert_round_trips(response)
    envelope = create_model("Envelope", response=(type(response), ...))
    assert envelope.model_validate_json(envelope(response=response).model_dump_json()).response == response


def test_embedded_json():
    assert_round_trips(returning(Json[list[int]], "[1]"))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, "many"),
        (Any, object()),
        (float, float("nan")),
        (Quote, Quote(price=float("inf"))),
        (Quote, Quote.model_construct(price="many")),
        (str, "\ud800"),
        (Quote, Quote.model_construct()),
        (list[Stock], [Stock(count=1).model_copy(update={"count": 0})]),
        (Sized, Sized("many")),
    ],
)
def test_a_wrong_output_is_a_failed_call(annotation, value):
    response = returning(annotation, value)
    [failed] = response.failed_calls
    assert (failed.tool, failed.kind, response.tool_responses) == ("get", "invalid_output", [])
    assert told(response)[0].startswith("get did run")
    assert "many" not in response.model_dump_json()


@pytest.mark.parametrize(
    ("annotation", "value"), [(dict, {"mean": float("nan")}), (float | None, float("nan"))]
)
def test_nan_is_null_where_the_type_allows_null(annotation, value):
    response = returning(annotation, value)
    assert "null" in told(response)[0]
    assert_round_trips(response)


def test_a_plain_dataclass_gets_its_declared_types():
    assert told(returning(Sized, Sized("small"))) == ['{"size":"small","price":"5"}']


def test_look_alike_tools_come_back_as_their_own_classes():
    class Shop(BaseAgent):
        @tool
        def buy(self, sku: str) -> Quote:
            return Quote(price=1)

        @tool
        def sell(self, sku: str) -> Quote:
            return Quote(price=1)

    response = Shop(model=calling(call("sell", sku="a"), call("buy", sku="a"))).run_sync("go")
    loaded = Shop.Response.model_validate_json(response.model_dump_json())
    assert [type(record).__name__ for record in loaded.tool_responses] == ["ShopSellCall", "ShopBuyCall"]
    assert isinstance(loaded, AgentResponse)
    assert isinstance(loaded.tool_responses[0], ToolResponse)
    assert (str(loaded), loaded.agent_responses) == ("done", [])
    assert "agent_responses" not in response.model_dump()
    with pytest.raises(ValueError, match="no tool 'by'; it has: buy, sell"):
        loaded.calls("by")


def test_a_record_keeps_the_values_of_its_moment():
    stock = {"items": [Quote(price=1)]}

    class Shop(BaseAgent):
        @tool
        def take(self, sizes: list[int], doubled: Annotated[int, AfterValidator(lambda n: n * 2)]) -> dict:
            sizes.append(doubled)
            return stock

    response = Shop(model=calling(call("take", sizes=[1], doubled=2))).run_sync("go")
    stock["items"][0].price = 9
    stock["items"].clear()
    [record] = response.tool_responses
    assert (record.sizes, record.doubled, record.output) == ([1], 4, {"items": [Quote(price=1)]})
    assert Shop.Response.model_validate_json(response.model_dump_json()).tool_responses[0].doubled == 4


class Account(BaseModel):
    token: SecretStr
    pin: str = Field(exclude=True)
    opened: date

    @field_serializer("opened")
    def month_only(self, opened):
        return f"{opened:%B}"


class Vault(BaseAgent):
    instructions = "MARKER instructions"

    @tool
    def log_in(self, user: str, password: SecretStr) -> Account:
        return Account(token=password, pin="MARKER pin", opened=date(2027, 1, 2))

    @tool(private=True)
    def hidden(self, note: str) -> str:
        return "MARKER output"

    @tool
    def crash(self) -> int:
        raise RuntimeError("MARKER exception")

    @tool
    def decline(self, code: Annotated[str, AfterValidator(lambda code: str(int(code)))] = "") -> int:
        raise ToolError("Out of stock")


def test_nothing_private_reaches_a_dump_or_a_schema(caplog):
    model = calling(
        call("log_in", user="ada", password="MARKER password"),
        call("log_in", user="ada", pasword="MARKER misspelt key"),
        call("login", user="ada", password="MARKER misspelt tool"),
        raw("log_in", '{"password": "MARKER cut off'),
        call("hidden", note="MARKER argument"),
        call("hidden", nte="MARKER failed"),
        call("crash"),
        call("decline"),
    )
    with caplog.at_level(logging.ERROR):
        response = Vault(model=model).run_sync("MARKER prompt")
    public = response.model_dump_json() + repr(response) + json.dumps(Vault.Response.model_json_schema())
    assert "MARKER" not in public.replace("pin='MARKER pin'", "")
    assert "hidden" not in public
    assert response.tool_responses[0].raw_kwargs == '{"user":"ada","password":"**********"}'
    assert [failed.kind for failed in response.failed_calls][-2:] == ["exception", "tool_error"]
    assert told(response)[-2:] == ["The tool failed with an internal error.", "Out of stock"]
    assert "MARKER exception" in caplog.text
    assert str(response.failed_calls[-2].exception) == "MARKER exception"

    restored = Vault.restore(response.checkpoint())
    [record] = restored.calls("log_in")
    assert record.password.get_secret_value() == record.output.token.get_secret_value() == "MARKER password"
    assert (record.output.pin, record.output.opened) == ("MARKER pin", date(2027, 1, 2))
    assert restored.calls(Vault.hidden)[0].output == "MARKER output"
    assert restored.model_dump_json() == response.model_dump_json()


def test_a_validator_cannot_quote_the_value_in_public():
    response = Vault(model=calling(call("decline", code="MARKER"))).run_sync("go")
    assert response.failed_calls[0].message.endswith("$.code: Input is not valid (value_error)")
    assert "invalid literal" in told(response)[0]


def test_a_response_cannot_be_changed():
    response = returning(int, 1)
    loaded = type(response).model_validate(response.model_dump())
    for outcome in (response, loaded, copy.deepcopy(response)):
        for model, field in [(outcome, "final_output"), (outcome.tool_responses[0], "output")]:
            with pytest.raises(ValidationError, match="frozen"):
                setattr(model, field, None)
        with pytest.raises(ValidationError, match="frozen"):
            outcome.usage.cost_usd = 1
        for records in (outcome.tool_responses, outcome.failed_calls):
            with pytest.raises(TypeError, match="frozen"):
                records.append("anything")
    assert copy.deepcopy(response).messages == response.messages


class Parent(BaseAgent):
    @tool
    def search(self, query: str) -> create_model("Order", __module__="sales", total=(int, ...)):
        return {"total": 1}


class Child(Parent):
    @tool
    def extra(self) -> str:
        return "not in the parent's schema"


class Rival(BaseAgent):
    @tool
    def search(self, query: str) -> create_model("Order", __module__="stock", sku=(str, ...)): ...


def test_plain_fastapi_routes():
    app = FastAPI()

    @app.get("/parent")
    async def parent() -> Parent.Response:
        return await Parent(model=calling(call("search", query="x")))("go")

    @app.get("/child", response_model=Parent.Response)
    async def child():
        return await Child(model=calling(call("extra")))("go")

    @app.get("/any")
    async def any_agent() -> AgentResponse:
        return await parent()

    @app.get("/rival", response_model=Rival.Outcome)
    async def rival(): ...

    with TestClient(app) as client:
        assert client.get("/parent").json()["tool_responses"][0]["output"] == {"total": 1}
        assert client.get("/any").json()["final_output"] == "done"
        with pytest.raises(ResponseValidationError):
            client.get("/child")
    validate(app.openapi())
    schemas = app.openapi()["components"]["schemas"]
    assert schemas["ParentResponse"]["properties"]["tool_responses"]["items"]["discriminator"] == {
        "propertyName": "tool",
        "mapping": {"search": "#/components/schemas/ParentSearchCall"},
    }
    assert {"tool", "query", "output"} <= set(schemas["RivalSearchCall"]["required"])
    assert {"sales__Order", "stock__Order"} <= set(schemas)
