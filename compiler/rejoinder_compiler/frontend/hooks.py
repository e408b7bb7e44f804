"""Reads `@hook` methods into the IR."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import is_protocol

from ..diagnostics import Location
from ..ir import declared as ir
from . import scopes
from .declarations import HookOptions
from .problems import Problems
from .signatures import without_none

_PARAMETERS = {
    "input": ("input",),
    "output": ("output",),
    "model": ("request", "proceed"),
    "tool": ("call", "proceed"),
}


def read_hook(
    label: str,
    member: Any,
    options: HookOptions,
    subject: Any,
    local_names: Mapping[str, Any],
    context: type,
    fallback: Location,
    problems: Problems,
) -> ir.Hook:
    """`label` is `Agent.method`, and `subject` is the type of what the hook is given."""
    function = inspect.unwrap(getattr(member, "__func__", member))
    code = getattr(function, "__code__", None)
    location = Location(code.co_filename, code.co_firstlineno) if code else fallback
    wanted = _PARAMETERS[options.kind]
    given = [*scopes.signature(function).parameters.values()][not isinstance(member, staticmethod) :]

    def report(problem: str, fix: str) -> None:
        problems.add("invalid-hook", location, f"{options.kind} hook `{label}` {problem}", fix, at=r"\bdef\b")

    def hint(parameter: inspect.Parameter) -> Any:
        try:
            written = Any if parameter.annotation is parameter.empty else parameter.annotation
            return scopes.evaluate(written, getattr(function, "__globals__", {}), local_names)
        except Exception:  # only a type checker needs it
            return Any

    extra = given[len(wanted) :]
    if (
        len(given) < len(wanted)
        or len(extra) > 1
        or any(each.kind > each.POSITIONAL_OR_KEYWORD for each in given[: len(wanted)])
        or any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD, each.POSITIONAL_ONLY) for each in extra)
        or any(without_none(hint(each)) not in ((context,), (Any,)) for each in extra)
    ):
        report(
            "has the wrong parameters", f"take `(self, {', '.join(wanted)})`, and perhaps a `Context` last"
        )
    elif _excludes(hint(given[0]), subject):
        shown = getattr(subject, "__name__", subject)
        report(f"cannot take what it is given, a `{shown}`", f"annotate `{given[0].name}` as `{shown}`")
    if "proceed" in wanted and not inspect.iscoroutinefunction(function):
        report("is not async, so it cannot await `proceed`", "make it `async def`")
    elif inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        report("yields, so its body would never run", "return in place of yielding")
    takes_text = bool(given) and hint(given[0]) is str
    return ir.Hook(
        label.rpartition(".")[2],
        options.kind,
        options.tree,
        options.stream,
        extra[0].name if extra else None,
        takes_text,
        location,
    )


def _excludes(declared: Any, given: Any) -> bool:
    """Whether no value of one plain class can be of the other. Finer points are a type checker's."""
    classes: Sequence[Any] = (*without_none(declared), *without_none(given))
    if not all(isinstance(each, type) and each is not Any and not is_protocol(each) for each in classes):
        return False
    return not any(
        a in b.__mro__ or b in a.__mro__ or inspect.isabstract(a)
        for a in without_none(declared)
        for b in without_none(given)
    )
