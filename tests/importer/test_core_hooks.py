"""What imported tools need of the core, shown on agents written by hand."""

from typing import Annotated

from pydantic import BaseModel, Field
from typing_extensions import TypeVar

from rejoinder import BaseAgent, Context, tool
from rejoinder.testing import ScriptedModel, call
from rejoinder_compiler.values.omittable import Omittable


async def test_an_omittable_is_offered_without_null_and_recorded_with_it():
    class Page(BaseModel):
        size: Annotated[Omittable[int], Field(ge=1)] = None

    class Agent(BaseAgent):
        @tool
        async def find(self, page: Page, size: Annotated[Omittable[int], Field(ge=1)] = None) -> None: ...

    model = ScriptedModel([[call("find", page={})], "done"])
    response = await Agent(model=model)("go")
    offered = model.requests[0].offer.tools[0].parameters["properties"]
    assert offered["size"] == offered["page"]["properties"]["size"] == {"type": "integer", "minimum": 1}
    assert response.tool_responses[0].size is None
    published = Agent.Response.model_json_schema(mode="serialization")["$defs"]["AgentFindCall"]
    assert {"type": "null"} in published["properties"]["size"]["anyOf"]


async def test_the_context_names_the_tool_and_an_alias_may_be_empty():
    class Agent(BaseAgent):
        @tool(name="a.b")
        async def method(self, context: Context, value: Annotated[int, Field(alias="")]) -> str:
            return f"{context.tool} {value}"

    response = await Agent(model=ScriptedModel([[call("a.b", **{"": 1})], "done"]))("go")
    assert response.tool_responses[0].output == "a.b 1"


async def test_an_output_may_word_itself_for_the_model():
    class Table(BaseModel):
        rows: int

        def __rejoinder_text__(self):
            return f"{self.rows} rows"

    class Agent(BaseAgent):
        @tool
        async def query(self) -> Table:
            return Table(rows=2)

    response = await Agent(model=ScriptedModel([[call("query")], "done"]))("go")
    assert (response.messages[2].content, response.tool_responses[0].output) == ("2 rows", Table(rows=2))


async def test_an_unbound_output_variable_takes_its_default():
    Answer = TypeVar("Answer", default=str)

    class Base(BaseAgent[Answer]):
        pass

    class Agent(Base):
        pass

    assert (await Agent(model=ScriptedModel(["plain text"]))("go")).final_output == "plain text"
