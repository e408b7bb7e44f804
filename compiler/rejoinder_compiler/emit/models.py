"""An agent's own pydantic models.

A class costs a third of a millisecond to make, so each is made when it is first needed. Lists of
records refer to their members lazily: a run makes only the classes of the tools that it calls.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NoReturn,
    Self,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from pydantic import BaseModel, Discriminator, Field, GetCoreSchemaHandler, create_model
from pydantic_core import CoreSchema, core_schema

from ..ir import declared as ir
from .promises import keep_promise

if TYPE_CHECKING:
    from ..compiled import CompiledAgent
    from .partials import Partials

Item = TypeVar("Item")
Model: TypeAlias = type[Any]

_EXACT = {"polymorphic_serialization": False}


class FrozenList(list[Item]):
    """FastAPI does not validate an instance again, so what was validated must not change."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this list is frozen; copy it with list(...) to change it")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[type[Self], tuple[list[Item]]]:
        return type(self), (list(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, handler(source))


class _Later:
    def __init__(self, annotation: Callable[[], Any]) -> None:
        self.annotation = annotation

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(self.annotation())


def tagged_union(members: Iterable[Model], tag: str) -> Any:
    return Annotated[Union[tuple(members)], Discriminator(tag)]  # noqa: UP007


def _later_list(members: Callable[[], Iterable[Model]], tag: str, description: str) -> tuple[Any, Any]:
    later = _Later(lambda: list[tagged_union(members(), tag)])  # type: ignore[misc]
    return Annotated[Any, later, FrozenList], Field(description=description)


class Models:
    def __init__(self, agent: "CompiledAgent") -> None:
        self._agent = agent
        self._bases = agent.bases
        self._ir = agent.ir
        self._made: dict[str, Model] = {}

    def _make(
        self, name: str, base: Model, doc: str | None, fields: dict[str, Any], source: Any = None
    ) -> Model:
        module = self._ir.cls.__module__
        made: Model = create_model(
            name, __base__=base, __module__=module, __doc__=doc or None, __cls_kwargs__=_EXACT, **fields
        )
        made = keep_promise(made)
        if source:
            made.__rejoinder_source__ = source
        return self._made.setdefault(name, made)  # another thread may have made it first

    @cached_property
    def response(self) -> Model:
        answer = (self._ir.output.field_annotation, Field(description="The agent's answer."))
        return self._outcome("Response", self._bases.response, "A completed run", final_output=answer)

    @cached_property
    def paused(self) -> Model:
        def members() -> list[Model]:
            return [models.pending(tool) for models, tool in self._tools_in_tree() if tool.can_pause]

        can_pause = any(tool.can_pause for _, tool in self._tools_in_tree())
        pending = _later_list(members, "tool_ref", "Every waiting call, at any depth of links.")
        fields = {"pending": pending} if can_pause else {}
        return self._outcome("Paused", self._bases.paused, "A waiting run", **fields)

    @cached_property
    def failed(self) -> Model:
        return self._outcome("Failed", self._bases.failed, "A failed run")

    @cached_property
    def cancelled(self) -> Model:
        return self._outcome("Cancelled", self._bases.cancelled, "A cancelled run")

    def _outcome(self, suffix: str, base: Model, summary: str, **own: Any) -> Model:
        agent = self._ir
        fields: dict[str, Any] = {"agent": (Literal[agent.name], ...)}
        if agent.public_tools:
            fields["tool_responses"] = _later_list(
                lambda: map(self.record, agent.public_tools), "tool", "Calls that succeeded, in call order."
            )
        if agent.links:
            fields["agent_responses"] = _later_list(
                lambda: map(self.linked, agent.links), "link", "Linked runs that completed, in call order."
            )
            fields["unfinished_agents"] = _later_list(
                lambda: map(self.unfinished, agent.links), "link", "Linked runs that did not complete."
            )
        return self._make(agent.name + suffix, base, f"{summary} of {agent.name}.", fields | own, self._agent)

    def record(self, tool: ir.Tool) -> Model:
        """A call that succeeded."""
        return self._call(tool, "Call", self._bases.record, has_output=True)

    def request(self, tool: ir.Tool) -> Model:
        """A call that is about to run."""
        return self._call(tool, "Request", self._bases.request)

    def pending(self, tool: ir.Tool) -> Model:
        return self._call(tool, "Pending", self._bases.pending)

    def _call(self, tool: ir.Tool, suffix: str, base: Model, *, has_output: bool = False) -> Model:
        if made := self._made.get(tool.stem + suffix):
            return made
        fields: dict[str, Any] = {"tool": (Literal[tool.name], ...), "tool_ref": (Literal[tool.ref], ...)}
        for each in tool.parameters:
            hidden: Any = {"exclude": True, "default": None, "repr": False} if each.excluded else {}
            fields[each.field] = (
                each.type.field_annotation,
                Field(description=each.description or None, **hidden),
            )
        if has_output:
            fields["output"] = tool.returns.field_annotation, Field(description="What the tool returned.")
        return self._make(tool.stem + suffix, base, tool.description, fields, tool)

    def linked(self, link: ir.Link) -> Model:
        """The target's response, tagged with the link that it came through."""
        if made := self._made.get(f"{link.stem}Link"):
            return made
        target = self._agent.target(link)
        fields = {"link": (Literal[link.name], ...), "call_id": (str, ...)}
        return self._make(f"{link.stem}Link", target.models.response, self._agent.describe(link), fields)

    def unfinished(self, link: ir.Link) -> Model:
        if made := self._made.get(f"{link.stem}Unfinished"):
            return made
        target = self._agent.target(link).models
        later = _Later(lambda: tagged_union([target.paused, target.failed, target.cancelled], "status"))
        fields = {"link": (Literal[link.name], ...), "outcome": (Annotated[Any, later], ...)}
        return self._make(f"{link.stem}Unfinished", self._bases.unfinished, None, fields)

    @cached_property
    def tool_call_start(self) -> Model:
        return self._call_event("ToolCallStart", self._bases.tool_call_start, Models.request)

    @cached_property
    def tool_call_end(self) -> Model:
        return self._call_event("ToolCallEnd", self._bases.tool_call_end, Models.record)

    def _call_event(self, suffix: str, base: Model, member: Callable[["Models", ir.Tool], Model]) -> Model:
        later = _Later(lambda: tagged_union((member(*pair) for pair in self._tools_in_tree()), "tool_ref"))
        fields = {"call": (Annotated[Any, later], ...)}
        return self._make(self._ir.name + suffix, base, base.__doc__, fields)

    @cached_property
    def partials(self) -> "Partials | None":
        """`None` for an agent that answers in text."""
        from .partials import Partials

        agent = self._ir
        is_text = agent.output.annotation is str
        return None if is_text else Partials(agent.output, agent.name, agent.cls.__module__)

    @cached_property
    def partial_output(self) -> Model:
        assert self.partials
        base, fields = self._bases.partial_output, {"output": (self.partials.annotation, ...)}
        return self._make(f"{self._ir.name}PartialOutput", base, base.__doc__, fields)

    def _tools_in_tree(self) -> list[tuple["Models", ir.Tool]]:
        return [(agent.models, tool) for agent in self._agent.tree for tool in agent.ir.public_tools]

    @cached_property
    def outcomes(self) -> tuple[Model, Model, Model, Model]:
        """Response, Paused, Failed and Cancelled, with every field's annotation spelled out."""
        for agent in self._agent.tree:
            models = agent.models
            for model in (models.response, models.paused, models.failed, models.cancelled):
                _spell_out(model)
            for link in agent.ir.links:
                _spell_out(models.linked(link))
                _spell_out(models.unfinished(link))
        return self.response, self.paused, self.failed, self.cancelled

    @cached_property
    def events(self) -> tuple[Model, ...]:
        """The events that a run of this agent can give, with every field's annotation spelled out."""
        own = [self.tool_call_start, self.tool_call_end] if self._tools_in_tree() else []
        for model in own:
            _spell_out(model)
        return (*self._bases.common_events, *own, *([self.partial_output] if self.partials else []))

    @cached_property
    def outcome_union(self) -> Any:
        return tagged_union(self.outcomes, "status")

    @cached_property
    def event_union(self) -> Any:
        return tagged_union(self.events, "kind")


def _spell_out(model: type[BaseModel]) -> None:
    for field in model.model_fields.values():
        for later in field.metadata:
            if isinstance(later, _Later):
                # FastAPI cannot read a union of one model while it is wrapped. `later` keeps the tag.
                spelled = later.annotation()
                field.annotation = get_args(spelled)[0] if get_origin(spelled) is Annotated else spelled
