"""What a type is made of, read from its annotation: classes, validators and serializers."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    PlainSerializer,
    Secret,
    SecretBytes,
    SecretStr,
    WrapSerializer,
    WrapValidator,
)
from typing_extensions import is_typeddict
from typing_inspection.typing_objects import is_typealiastype

from .internals import decorated, from_pydantic

SECRETS = (SecretStr, SecretBytes, Secret)


class Parts:
    def __init__(self, annotation: Any, known: Iterable[type], local_names: Mapping[str, Any]) -> None:
        """`known` are the classes in the type's core schema, which has every forward reference resolved."""
        self.classes: dict[type, None] = {}
        """In the order in which they are met, which is the same in every process."""
        self.is_complete = True
        self._markers: list[Any] = []
        self._aliases: list[Any] = []
        self._names = {**{cls.__name__: cls for cls in known}, **local_names}
        for each in (annotation, *known):
            self._visit(each)
        validators = [
            each.func
            for each in self._markers
            if isinstance(each, AfterValidator | BeforeValidator | WrapValidator)
        ]
        validators += self._decorated("field_validators", "model_validators")
        # A class that is used as a validator gives a value its type.
        self.classes |= {each: None for each in validators if isinstance(each, type)}
        self._validators = [identity_of(each) for each in validators if not isinstance(each, type)]

    def is_validator(self, function: Any) -> bool:
        """Whether the user put it on a type. Any other function is a part of the type itself."""
        return identity_of(function) in self._validators

    @property
    def has_validators(self) -> bool:
        return bool(self._validators)

    @property
    def has_secrets(self) -> bool:
        return any(issubclass(cls, SECRETS) for cls in self.classes)

    @property
    def serializers(self) -> list[Any]:
        found = [each.func for each in self._markers if isinstance(each, PlainSerializer | WrapSerializer)]
        for cls in self.classes:
            config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
            found += [
                each for kind, each in (config.get("json_encoders") or {}).items() if kind in self.classes
            ]
        return found + self._decorated("field_serializers", "model_serializers")

    @property
    def has_own_schemas(self) -> bool:
        """Whether anything in it writes its own core schema, and so may dump as it likes."""
        hooks = (
            getattr(each, "__get_pydantic_core_schema__", None) for each in (*self.classes, *self._markers)
        )
        return any(hook and not from_pydantic(hook) for hook in hooks)

    def _decorated(self, *kinds: str) -> list[Any]:
        return [function for cls in self.classes for function in decorated(cls, *kinds)]

    def _visit(self, hint: Any) -> None:
        origin, inner = get_origin(hint), get_args(hint)
        if origin is Annotated:
            self._markers += inner[1:]
            inner = inner[:1]
        elif origin is Literal:
            inner = tuple(map(type, inner))
        elif origin:
            inner = (origin, *inner)
        elif is_typealiastype(hint) and hint not in self._aliases:
            self._aliases.append(hint)
            inner = (hint.__value__,)
        elif isinstance(hint, type) and hint not in self.classes and hint not in (Any, object):
            self.classes[hint] = None
            inner = self._hints_in(hint)
        elif hasattr(hint, "__supertype__"):
            inner = (hint.__supertype__,)
        elif hasattr(hint, "__constraints__"):
            inner = (hint.__bound__, *hint.__constraints__)
        for each in inner:
            self._visit(each)

    def _hints_in(self, cls: type) -> tuple[Any, ...]:
        if issubclass(cls, BaseModel) or hasattr(cls, "__pydantic_fields__"):
            fields = getattr(cls, "__pydantic_fields__", {})
            return tuple(field.rebuild_annotation() for field in fields.values())
        if issubclass(cls, Secret):
            return getattr(cls, "__orig_bases__", ())
        if dataclasses.is_dataclass(cls) or is_typeddict(cls) or issubclass(cls, tuple):
            try:
                return tuple(get_type_hints(cls, localns=self._names, include_extras=True).values())
            except Exception:  # it names what only pydantic could see
                self.is_complete = False
        return ()


def identity_of(function: Any) -> Any:
    """The same for a method however it is bound, and for a lambda each time that its annotation is read."""
    return getattr(function, "__code__", function)
