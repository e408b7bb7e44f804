"""`Workflow`: an agent whose own code plays the model's part."""

from typing import TYPE_CHECKING, Any

from .._engine.flow import Flow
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
            # In `flow`, calling a tool asks for a step. Anywhere else it is an ordinary method.
            step = current_step.get()
            if isinstance(step, Flow) and step.run.agent is self and name in step.tools:
                return step.tools[name]
            return super().__getattribute__(name)
