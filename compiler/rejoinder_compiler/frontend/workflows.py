"""Checks what a workflow must have, and cannot have."""

from ..diagnostics import DeclarationError, Diagnostic
from ..ir import declared as ir
from .callbacks import Callback
from .hierarchy import Hierarchy


def check_workflow(workflow: Hierarchy, declared: ir.Agent) -> None:
    def callback(name: str) -> Callback:
        return Callback(workflow, name, "invalid-workflow", f"`{workflow.name}.{name}`")

    methods = {tool.method: callback(tool.method) for tool in declared.tools}
    if "flow" in methods:
        methods["flow"].report("is a tool, but it is what calls the tools", "drop `@tool`")
    elif callable(workflow.default("flow")):
        flow = methods["flow"] = callback("flow")
        if flow.takes("input"):
            flow.check_first_parameter(declared.input.annotation)
        else:
            flow.report("has the wrong parameters", "take `(self, input)`")
    for method in methods.values():
        if not method.is_async:
            method.report(
                "is not a coroutine, as `flow` and a workflow's tools must be", "make it `async def`"
            )
    for hook in declared.hooks:
        # An inherited one may come from a mixin that agents use too.
        if hook.kind == "model" and not hook.tree and hook.method in vars(workflow.cls):
            problem = "would never run, since a workflow calls no model"
            callback(hook.method).report(problem, "write `@hook.model(tree=True)`, for its links' calls")


def require_flow(declared: ir.Agent) -> None:
    """A base class may have none, so this waits until a workflow is constructed."""
    if not callable(getattr(declared.cls, "flow", None)):
        message, fix = f"workflow `{declared.name}` has no `flow`", "write `async def flow(self, input)`"
        raise DeclarationError([Diagnostic("invalid-workflow", declared.location, message, fix)])
