"""Undoes the lossy steps of lowering on what a model wrote. It judges nothing: validation comes after."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...json_schema.keywords import Schema, has_type, item_schema
from ...json_schema.references import resolve
from ...values.model_text import read_exactly, unfenced, write_exactly


@dataclass(slots=True, eq=False, repr=False)
class Decoder:
    schema: Schema
    """The lowered schema, which `null_omits` points into."""
    null_omits: Mapping[int, frozenset[str]]
    source_names: Mapping[str, str]
    wrapper: str | None

    def decode(self, text: str) -> str | None:
        """The JSON that `text` stands for, or `None` if that is `text` itself or `text` is not JSON."""
        if not (self.wrapper or self.source_names or (self.null_omits and "null" in text)):
            return None
        try:
            written = read_exactly(unfenced(text).encode())
        except ValueError:
            return None
        value = self._restore(written, [self.schema]) if self.null_omits else written
        if isinstance(value, dict):
            if self.wrapper and value.keys() == {self.wrapper}:
                return write_exactly(value[self.wrapper])
            renamed = {self.source_names.get(key, key): child for key, child in value.items()}
            # With one parameter under both its names, leave the unknown key for validation to refuse.
            value = renamed if len(renamed) == len(value) else value
        return None if value == written else write_exactly(value)

    def _restore(self, value: Any, schemas: list[Any]) -> Any:
        """`schemas` are all that the value may be an instance of, so that a union is read in one pass."""
        if not schemas or not isinstance(value, dict | list):
            return value
        options = [option for option in self._options(schemas, set()) if has_type(value, option)]
        if isinstance(value, list):
            return [
                self._restore(item, [item_schema(option, index, {}) for option in options])
                for index, item in enumerate(value)
            ]
        if len(options) > 1:
            ranks = [self._rank(value, option) for option in options]
            best = max(ranks)
            options = [option for option, rank in zip(options, ranks, strict=True) if rank == best]
        return {
            key: self._restore(child, [_property_schema(option, key) for option in options])
            for key, child in value.items()
            if child is not None or not options or not all(self._omits(option, key) for option in options)
        }

    def _omits(self, option: Schema, key: str) -> bool:
        return key in self.null_omits.get(id(option.get("properties")), ())

    def _options(self, schemas: list[Any], seen: set[int]) -> Iterator[Schema]:
        for schema in schemas:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                if "$ref" in schema:
                    yield from self._options([resolve(schema["$ref"], self.schema)], seen)
                elif "anyOf" in schema and "properties" not in schema:
                    yield from self._options(schema["anyOf"], seen)
                else:
                    yield schema

    def _rank(self, value: dict[str, Any], option: Schema) -> tuple[bool, bool]:
        """How well an object fits one branch of a union, judged by its keys, tags and types."""
        fits = all(
            (child is None and self._omits(option, key))
            or any(_allows(kind, child) for kind in self._options([_property_schema(option, key)], set()))
            for key, child in value.items()
        )
        return fits, value.keys() >= set(option.get("required", ()))


def _allows(schema: Schema, value: Any) -> bool:
    return has_type(value, schema) and value in schema.get("enum", [schema.get("const", value)])


def _property_schema(schema: Schema, key: str) -> Any:
    child = schema.get("properties", {}).get(key, schema.get("additionalProperties", True))
    return {} if child is True else child
