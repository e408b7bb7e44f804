import runpy
import textwrap

import pytest

from rejoinder import DeclarationError
from rejoinder.testing import ScriptedModel, call

HEADER = """\
import socket
from typing import TYPE_CHECKING, Annotated, Any, Callable, Literal, Sequence, TypedDict
from pydantic import BaseModel, Field
from rejoinder import BaseAgent, Context, ToolRequest, Workflow, hook, link, state, tool
if TYPE_CHECKING:
    from decimal import Decimal
class Other(BaseAgent): ...
class Third(BaseAgent[int]): ...
class Reply(BaseModel):
    text: str
class Row(TypedDict):
    text: str
class Keeping(BaseAgent):
    count: int = state()
class Guarding:
    @hook.output
    def check(self, output: object): ...
def shout(self, text): return text + '!'
def hide(function): return lambda *args: function(*args)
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
    check_one_problem(id, lambda: declare(body))


def check_one_problem(id, action):
    with pytest.raises(DeclarationError) as caught:
        action()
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


AGENT, FLOW = "BaseAgent", "async def flow(self, input): ...\n"


@pytest.mark.parametrize(
    ("id", "bases", "body"),
    [
        ("invalid-hook", AGENT, "@hook.input\ndef check(self): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\ndef check(input): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\ndef check(self, *, input): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\ndef check(self, input, limit: int): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\ndef check(self, input, context: Context, /): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\ndef check(self, input):  # here\n    yield"),
        ("invalid-hook", AGENT, "@hook.model\nasync def around(self, request): ...  # here"),
        ("invalid-hook", AGENT, "@hook.model\ndef around(self, request, proceed): ...  # here"),
        ("invalid-hook", AGENT, "@hook.tool(tree=True)\ndef around(self, call, proceed): ...  # here"),
        ("invalid-hook", AGENT, "@hook.tool\nasync def around(self, call: str, proceed): ...  # here"),
        ("invalid-hook", AGENT, "@hide\n@hook.input  # here\ndef check(self, input): ..."),
        ("invalid-hook", AGENT, "@tool\n@hook.input\ndef check(self, input: str): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\n@tool\ndef check(self, input: str): ...  # here"),
        ("invalid-hook", AGENT, "@hook.input\ndef check(self, input: Reply): ...  # here"),
        ("invalid-hook", "BaseAgent[Reply]", "@hook.output\ndef check(self, output: 'str'): ...  # here"),
        ("invalid-hook", "BaseAgent[list[int]]", "@hook.output\ndef check(self, output: Row): ...  # here"),
        ("invalid-hook", "BaseAgent[str | Reply]", "@hook.output\ndef check(self, it: Reply): ...  # here"),
        ("invalid-hook", "Guarding, BaseAgent", "def check(self): ...  # here"),
        ("reserved-name", AGENT, "@hook.model\nasync def model(self, request, proceed): ...  # here"),
        ("missing-annotation", AGENT, "count = state(default=0)  # here"),
        ("missing-annotation", AGENT, "other = link()  # here"),
        ("invalid-default", AGENT, '"""\nreply: the last one\n"""\nreply: Reply = state()  # here'),
        ("invalid-default", AGENT, "count: int = state(default='many')  # here"),
        ("invalid-default", AGENT, "count: int = state(default=1, factory=int)  # here"),
        ("invalid-default", AGENT, "count: int = state(factory=0)  # here"),
        ("no-json-form", AGENT, "line: socket.socket = state()  # here"),
        ("reserved-name", AGENT, "timeout: float = state()  # here"),
        ("reserved-name", AGENT, "run: int = state()  # here"),
        ("reserved-name", AGENT, "copy: int = state()  # here"),
        ("reserved-name", AGENT, "_count: int = state(public=True)  # here"),
        ("hidden-state", "Keeping", "count = 3  # here"),
        ("hidden-state", "Keeping", "count: int = 3  # here"),
        ("invalid-link", AGENT, "other: str = link()  # here"),
        ("invalid-link", AGENT, "other: Other = link(handoff=True, offered=False)  # here"),
        ("invalid-link", AGENT, "other: Other = link(default=Other)  # here"),
        ("answer-type", AGENT, "third: Third = link(handoff=True)  # here"),
        ("answer-type", AGENT, "@tool(final=True)  # here\ndef find(self) -> str | None: ..."),
        ("hook-beside-answer", "Guarding, BaseAgent", "other: Other = link(handoff=True)  # here"),
        ("hook-beside-answer", "Guarding, BaseAgent", "@tool(final=True)  # here\ndef go(self) -> str: ..."),
        ("invalid-option", AGENT, "@tool(when=True)  # here\ndef find(self): ..."),
        ("invalid-option", AGENT, "@tool(when=lambda self, a, b: a)  # here\ndef find(self): ..."),
        ("invalid-option", AGENT, "@tool(when=lambda self, *, context: 1)  # here\ndef find(self): ..."),
        ("invalid-option", AGENT, "@tool(when=lambda self, sku: sku)  # here\ndef find(self, sku: str): ..."),
        ("invalid-workflow", "Workflow", "def flow(self, input): ...  # here"),
        ("invalid-workflow", "Workflow", "async def flow(self): ...  # here"),
        ("invalid-workflow", "Workflow", "async def flow(self, input):  # here\n    yield"),
        ("invalid-workflow", "Workflow[str, Reply]", "async def flow(self, input: str): ...  # here"),
        ("invalid-workflow", "Workflow", "@tool\nasync def flow(self, input: str): ...  # here"),
        ("invalid-workflow", "Workflow", FLOW + "@tool\ndef find(self): ...  # here"),
        ("invalid-workflow", "Workflow", FLOW + "other: Other = link(handoff=True)  # here"),
        ("invalid-workflow", "Workflow", FLOW + "@tool(final=True)  # here\nasync def go(self) -> str: ..."),
        ("invalid-workflow", "Workflow", FLOW + "@hook.model\nasync def a(self, it, proceed): ...  # here"),
    ],
)
def test_hooks_state_links_and_workflows(declare, id, bases, body):
    check_one_problem(id, lambda: declare(body, bases))


@pytest.mark.parametrize(
    ("output", "annotation"),
    [
        ("int", "float"),
        ("bool", "int | str"),
        ("Reply", "BaseModel"),
        ("Reply | None", "Reply"),
        ("str | Reply", "object"),
        ("str | Reply", "Any"),
        ("list[int]", "Sequence[int]"),
        ("Sequence[int]", "list[int]"),
        ("Literal['a', 'b']", "str"),
        ("dict[str, str]", "Row"),
        ("Annotated[int, Field(gt=0)]", "int"),
        ("str", "'Decimal'"),
    ],
)
def test_a_hook_that_may_fit_is_no_problem(declare, output, annotation):
    shop = declare(f"@hook.output\ndef check(self, output: {annotation}): ...", f"BaseAgent[{output}]")
    assert shop().check(None) is None


def test_a_hook_may_have_parameters_with_defaults(declare):
    shop = declare("@hook.output\ndef cut(self, output, most=2, *, run: Context): return output[:most]")
    assert shop(model=ScriptedModel(["kettle"])).run_sync("go").final_output == "ke"


def test_one_function_can_serve_as_two_hooks(declare):
    shop = declare("heard = hook.input(shout)\nsaid = hook.output(shout)")
    outcome = shop(model=ScriptedModel(["yes"])).run_sync("go")
    assert (outcome.messages[0].parts, outcome.final_output) == (("go!",), "yes!")


def test_a_base_may_lack_flow_until_it_is_constructed(declare):
    base = declare("pass", "Workflow")
    with pytest.raises(DeclarationError, match=r"error\[invalid-workflow\].*\n.*class Shop\(Workflow\)"):
        base()

    class Echoing:
        async def flow(self, input, times=2):
            return input * times

    class Echo(base, Echoing): ...

    assert Echo().run_sync("go").final_output == "gogo"


def test_a_new_default_keeps_the_options_of_a_link(declare):
    shop = declare("other: Other | None = link(offered=False)")
    model = ScriptedModel([[call("other", prompt="go")], "done"])
    target = shop.__annotations__["other"].__args__[0]

    class Branch(shop):
        other = target(model=ScriptedModel(["secret"]))

    outcome = Branch(model=model).run_sync("go")
    assert [each.kind for each in outcome.failed_calls] == ["unknown_tool"]


@pytest.mark.parametrize("name", ["state", "link", "hook", "flow", "history"])
def test_the_new_names_are_still_free_for_members(declare, name):
    model = ScriptedModel([[call(name, **{name: "a"})], "done"])
    with_tool = declare(f"@tool\ndef {name}(self, {name}: str) -> str: return {name} * 2")
    [record] = with_tool(model=model).run_sync("go").tool_responses
    assert (getattr(record, name), record.output) == ("a", "aa")

    with_field = declare(f"{name}: str\n@tool\ndef read(self) -> str: return self.{name}")
    outcome = with_field(model=ScriptedModel([[call("read")], "done"]), **{name: "b"}).run_sync("go")
    assert (outcome.tool_responses[0].output, hasattr(outcome, "state")) == ("b", False)

    with_link = declare(f"{name}: Other = Other()")
    model = ScriptedModel([[call(name, prompt="go")], "done"])
    linked = with_link.__annotations__[name](model=ScriptedModel(["c"]))
    assert with_link(model=model, **{name: linked}).run_sync("go").agent_responses[0].final_output == "c"
