import runpy
import textwrap

import pytest

from rejoinder import DeclarationError

HEADER = """\
import socket
from typing import TYPE_CHECKING, Annotated, Callable
from pydantic import BaseModel, Field
from rejoinder import BaseAgent, tool
if TYPE_CHECKING:
    from decimal import Decimal
class Other(BaseAgent): ...
class Third(BaseAgent): ...
"""


@pytest.fixture
def declare(tmp_path):
    def declare(body, bases="BaseAgent"):
        file = tmp_path / "agents.py"
        source = f"{HEADER}class Shop({bases}):\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
        file.write_text(source, encoding="utf-8")
        return runpy.run_path(str(file))["Shop"]

    return declare


@pytest.mark.parametrize(
    ("id", "body"),
    [
        ("variadic-parameter", "@tool\ndef find(self, *skus: str) -> int: ...  # here"),
        ("variadic-parameter", "@tool\ndef find(self, **filters: str) -> int: ...  # here"),
        ("missing-annotation", "@tool\ndef find(\n    self,\n    sku,  # here\n) -> int: ..."),
        ("no-json-form", "@tool\ndef find(self, link: socket.socket) -> int: ...  # here"),
        ("no-json-form", "@tool\ndef find(self, then: Callable[[], int]) -> int: ...  # here"),
        ("no-json-form", "@tool\ndef find(self) -> list[type[int]]: ...  # here"),
        ("invalid-default", "@tool\ndef find(self, size: int = 'many') -> int: ...  # here"),
        ("invalid-default", "@tool\ndef find(self, most: float = float('inf')) -> int: ...  # here"),
        ("missing-self", "@tool\ndef find(sku: str) -> int: ...  # here"),
        ("async-generator", "@tool\nasync def find(self):  # here\n    yield 1"),
        ("reserved-name", "@tool\ndef run(self) -> int: ...  # here"),
        ("reserved-name", "@tool\ndef timeout(self) -> int: ...  # here"),
        ("reserved-name", "stream: bool  # here"),
        ("reserved-name", "model: Other  # here"),
        ("duplicate-name", "other: Other\n@tool(name='other')  # here\ndef find(self) -> int: ..."),
        ("duplicate-name", "@tool\ndef find(self, size: int, n: int = Field(alias='size')): ...  # here"),
        ("private-pause", "@tool(private=True, external=True)  # here\ndef find(self) -> int: ..."),
        ("invalid-option", "@tool(timeout=0)  # here\ndef find(self) -> int: ..."),
        (
            "invalid-option",
            "@tool(needs_approval=lambda a, c: a)  # here\ndef find(self, a: int, b: int): ...",
        ),
        (
            "invalid-option",
            "@tool(needs_approval=lambda env: env == 1)  # here\ndef go(self, environment: int): ...",
        ),
        ("no-json-form", "@tool\ndef find(self) -> BaseModel: ...  # here"),
        ("no-json-form", "@tool\ndef find(self) -> dict[tuple[int, int], str]: ...  # here"),
        ("hidden-tool", "@property\n@tool  # here\ndef find(self) -> int: ..."),
        ("ambiguous-link", "helper: BaseAgent  # here"),
        ("ambiguous-link", "helper: Other | Third  # here"),
        ("unannotated-link", "helper = Other()  # here"),
        ("invalid-output-schema", "output_schema = {'type': 'thing'}  # here"),
        ("invalid-output-schema", "output_schema = {'$ref': 'http://127.0.0.1:1/schema.json'}  # here"),
    ],
)
def test_raises_at_class_definition(declare, id, body):
    with pytest.raises(DeclarationError) as caught:
        declare(body)
    [diagnostic] = caught.value.diagnostics
    place, source, *_, fix = str(caught.value).splitlines()
    assert f"agents.py:{diagnostic.location.line}: error[{id}]: " in place
    assert source.endswith("# here")
    assert fix.startswith("help: ")


@pytest.mark.parametrize(
    ("id", "bases", "body"),
    [
        ("two-outputs", "BaseAgent[int]", "output_schema = {'type': 'object'}"),
        ("invalid-input", "BaseAgent[str, int]", "pass"),
        ("no-json-form", "BaseAgent[socket.socket]", "pass"),
    ],
)
def test_wrong_type_arguments(declare, id, bases, body):
    with pytest.raises(DeclarationError, match=rf"error\[{id}\]"):
        declare(body, bases)


def test_every_problem_at_once(declare):
    with pytest.raises(DeclarationError) as caught:
        declare("stream: int\n@tool\ndef find(self, a, *b) -> socket.socket: ...\n@tool\ndef run(self): ...")
    ids = [diagnostic.id for diagnostic in caught.value.diagnostics]
    assert ids == [
        "reserved-name",
        "missing-annotation",
        "variadic-parameter",
        "no-json-form",
        "reserved-name",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("@tool\ndef pay(self, amount: 'Decimal'): ...", "parameter `amount` of `Shop.pay`.*'Decimal'"),
        ("helper: 'Othre | None' = None", "field `Shop.helper`.*'Othre'"),
    ],
)
def test_unresolved_names_raise_at_first_use(declare, body, message):
    shop = declare(body)
    for use in (shop, lambda: shop.Response):
        with pytest.raises(DeclarationError, match=message):
            use()
