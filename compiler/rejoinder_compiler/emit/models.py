"""An agent's own pydantic models.

A class costs a third of a millisecond to make, so each is made when it is first needed. Lists of
records refer to their members lazily: a run makes only the classes of the tools that it calls.
"""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import (
    Annotated,
    Any,
    Literal,
    NoReturn,
    Self,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_type_hints,
)

from pydantic import Discriminator, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter, create_model
from pydantic import Field as PydanticField
from pydantic_core import CoreSchema, core_schema, from_json

from ..ir.classes import Class, Field, OneOf, Tag, held_by
from ..ir.declared import Link, Tool
from ..ir.returned import STATUSES, Returned
from ..values.value_type import ValueType
from .early_classes import prefer_early_class

Item = TypeVar("Item")
Model: TypeAlias = type[Any]

_JSON_START = re.compile(r"[{\[]")
_limit_lock = threading.Lock()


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


def tagged_union(members: Iterable[Model], tag: str) -> Any:
    return Annotated[Union[tuple(members)], Discriminator(tag)]  # noqa: UP007


@contextmanager
def deeper_stack(frames: int = 100) -> Iterator[None]:
    """Raise the recursion limit for a while: pydantic goes about 100 frames deeper for each link."""
    with _limit_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + frames)
    try:
        yield
    finally:
        with _limit_lock:
            sys.setrecursionlimit(sys.getrecursionlimit() - frames)


def _reduce(instance: Any) -> tuple[Any, ...]:
    """pickle finds a class by its module and name, but a generated one is found through its agent."""
    cls = type(instance)
    address = (cls.__rejoinder_agent__, cls.__name__) if "__rejoinder_agent__" in vars(cls) else (cls,)
    return empty_instance, address, instance.__getstate__()


def empty_instance(owner: Model, name: str = "") -> Any:
    """Of the agent's class of this name, or of `owner` itself. Pickles refer to this function by name."""
    cls: Any = owner.__rejoinder__.models.find(name) if name else owner
    if cls is None:
        raise TypeError(f"{owner.__name__} no longer has a type called {name}")
    return object.__new__(cls)


class _LazyUnion:
    """Makes the members' classes only when pydantic asks for the field's schema."""

    def __init__(self, union: OneOf, model_of: Callable[[Class | Model], Model]) -> None:
        self._union = union
        self._model_of = model_of

    @cached_property
    def _tagged(self) -> Any:
        tagged = tagged_union(map(self._model_of, self._union.members), self._union.tag)
        return list[tagged] if self._union.is_list else tagged  # type: ignore[valid-type]

    @property
    def annotation(self) -> Any:
        """FastAPI cannot read a union of one model while it is wrapped. The schema keeps the tag."""
        return self._tagged if self._union.is_list else get_args(self._tagged)[0]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        with deeper_stack():
            return handler.generate_schema(self._tagged)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        with deeper_stack():
            return handler(schema)


class Partials:
    """The models of an answer that is still being written."""

    def __init__(self, models: dict[str, Model], annotation: Any) -> None:
        self.models = models
        for model in models.values():
            model.model_rebuild(_types_namespace=models)
        self._adapter = TypeAdapter[Any](self.resolve(annotation))

    def resolve(self, annotation: Any) -> Any:
        """With these models in place of their names."""
        holder = type("Holder", (), {"__annotations__": {"root": annotation}})
        return get_type_hints(holder, {}, self.models, include_extras=True)["root"]

    def parse(self, text: str) -> Any:
        """The value so far, or `None` while there is nothing that fits."""
        start = _JSON_START.search(text)
        if start is None:
            return None
        try:
            data = from_json(
                text[start.start() :].rstrip("`"), allow_partial="trailing-strings", allow_inf_nan=False
            )
            return self._adapter.validate_python(data)
        except Exception:  # the user's validators have never met half a value
            return None


class Models:
    def __init__(self, returned: Returned, owner: object, models_of: Callable[[type], "Models"]) -> None:
        """`owner` is what an outcome's class gives as its `__rejoinder_source__`."""
        self._returned = returned
        self._owner = owner
        self._models_of = models_of
        self._made: dict[str, Model] = {}

    response = cached_property(lambda self: self.get("Response"))
    paused = cached_property(lambda self: self.get("Paused"))
    failed = cached_property(lambda self: self.get("Failed"))
    cancelled = cached_property(lambda self: self.get("Cancelled"))
    tool_call_start = cached_property(lambda self: self.get("ToolCallStart"))
    tool_call_end = cached_property(lambda self: self.get("ToolCallEnd"))
    partial_output = cached_property(lambda self: self.get("PartialOutput"))

    def record(self, tool: Tool) -> Model:
        return self.get("Call", tool)

    def request(self, tool: Tool) -> Model:
        return self.get("Request", tool)

    def pending(self, tool: Tool) -> Model:
        return self.get("Pending", tool)

    def linked(self, link: Link) -> Model:
        return self.get("Link", link)

    def unfinished(self, link: Link) -> Model:
        return self.get("Unfinished", link)

    def get(self, kind: str, source: Tool | Link | None = None) -> Model:
        described = self._returned.get(kind, source)
        return self._made.get(described.name) or self._make(described)

    def find(self, name: str) -> Model | None:
        """The agent's class of this name. It makes no other."""
        described = None if name in self._made else self._returned.classes.get(name)
        return self.of(described) if described else self._made.get(name)

    def for_import(self, name: str) -> Any:
        """The agent's class or union of this name, as users get it, or `None`."""
        if union := self._returned.unions.get(name):
            return self.outcome_union if union is self._returned.outcomes else self.event_union
        described = self._returned.classes.get(name)
        return described and self._spell_out([described])[0]

    def of(self, described: Class | Model) -> Model:
        """The live model of a class of this agent, or of one that it can reach."""
        if not isinstance(described, Class):
            return described
        models = self._models_of(described.agent.cls)
        if described.kind == "Partial":
            assert models.partials
            return models.partials.models[described.name]
        return models._made.get(described.name) or models._make(described)

    def _make(self, described: Class) -> Model:
        fields: Any = {each.name: self._field(each) for each in described.fields if not each.stub_only}
        if described.kind == "PartialOutput":
            assert self.partials
            fields = {name: (self.partials.resolve(hint), info) for name, (hint, info) in fields.items()}
        made = create_model(
            described.name,
            __base__=self.of(described.base),
            __module__=described.agent.cls.__module__,
            __doc__=described.description or None,
            __cls_kwargs__={"polymorphic_serialization": False, **described.config},
            **fields,
        )
        made.__rejoinder_agent__ = described.agent.cls  # whose `find` gives it
        made.__reduce__ = _reduce  # type: ignore[assignment]
        if described.kind in STATUSES:
            made.__rejoinder_source__ = self._owner
        elif isinstance(described.source, Tool):
            made.__rejoinder_source__ = described.source
        # Another thread may have made it first.
        return self._made.setdefault(described.name, prefer_early_class(made))

    def _field(self, field: Field) -> tuple[Any, Any]:
        options: dict[str, Any] = {"description": field.description} if field.description else {}
        if field.excluded:
            options |= {"exclude": True, "default": None, "repr": False}
        return self._annotation(field.type), PydanticField(**options) if options else ...

    def _annotation(self, described: Any) -> Any:
        match described:
            case Tag(values):
                return Literal[values]
            case OneOf(is_list=True):
                return Annotated[Any, _LazyUnion(described, self.of), FrozenList]
            case OneOf():
                return Annotated[Any, _LazyUnion(described, self.of)]
            case Class():
                return self.of(described)
            case ValueType():
                return described.field_annotation
        return described

    def _spell_out(self, roots: Sequence[Class | Model]) -> tuple[Model, ...]:
        """Their models, with real annotations all the way down, for tools that read `model_fields`."""
        for described in held_by(roots):
            for field in self.of(described).model_fields.values():
                for lazy in field.metadata:
                    if isinstance(lazy, _LazyUnion):
                        field.annotation = lazy.annotation
        return tuple(map(self.of, roots))

    @cached_property
    def partials(self) -> Partials | None:
        """`None` for an agent that answers in text."""
        answer = self._returned.partial_answer
        if answer is None:
            return None
        return Partials({each.name: self._make(each) for each in answer.classes}, answer.annotation)

    @cached_property
    def outcomes(self) -> tuple[Model, ...]:
        """Response, Paused, Failed and Cancelled."""
        return self._spell_out(self._returned.outcomes.members)

    @cached_property
    def events(self) -> tuple[Model, ...]:
        return self._spell_out(self._returned.events.members)

    @cached_property
    def outcome_union(self) -> Any:
        return tagged_union(self.outcomes, self._returned.outcomes.tag)

    @cached_property
    def event_union(self) -> Any:
        return tagged_union(self.events, self._returned.events.tag)
