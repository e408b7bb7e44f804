"""`Workflow`: an agent whose own code plays the model's part."""

from functools import wraps
from typing import TYPE_CHECKING, Any

from rejoinder_compiler.api import compiled

from .._engine.asking.flow import Flow
from .._engine.run import current_step
from .agent import BaseAgent, Input, Output


class Workflow(BaseAgent[Output, Input]):
    __rejoinder_workflow__ = True

    if TYPE_CHECKING:

        async def flow(self, input: Input) -> Output:
            """Call this workflow's links and tools, and return its output.

            After a pause it starts again, and each finished call gives its recorded result. So effects,
            clocks, random numbers and state belong in tools.
            """
            ...

    else:

        def __getattribute__(self, name: str) -> Any:
            member = super().__getattribute__(name)
            if callable(member) and any(tool.method == name for tool in compiled(type(self)).ir.tools):
                return _step_in_flow(self, name, member)
            return member


def _step_in_flow(workflow: object, name: str, method: Any) -> Any:
    """In `flow`, calling a tool asks for a step. Anywhere else it is an ordinary method.

    That is decided at the call, since the method may have been kept from before, as in a table of handlers.
    """

    @wraps(method)
    async def call(*args: Any, **kwargs: Any) -> Any:
        step = current_step.get()
        is_in_flow = isinstance(step, Flow) and step.run.agent is workflow
        return await (step.tools[name] if is_in_flow else method)(*args, **kwargs)  # type: ignore[union-attr]

    return call
