"""Whether one shape keeps within the limits of another: bounds, lengths and the like."""

import json
import math
from collections.abc import Iterator
from fractions import Fraction

from ..json_schema.keywords import Schema
from .shapes import Shape

_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}


def unkept_limits(source: Shape, target: Shape) -> Iterator[str]:
    """The keywords of `target` that a value of `source` may not meet."""
    ours, theirs = _implied(source), target.keywords
    if size := _SIZES.get(source.type):
        if ours.get(f"min{size}", 0) < theirs.get(f"min{size}", 0):
            yield f"min{size}"
        if ours.get(f"max{size}", math.inf) > theirs.get(f"max{size}", math.inf):
            yield f"max{size}"
    if source.type == "array" and theirs.get("uniqueItems") and not ours.get("uniqueItems"):
        yield "uniqueItems"
    if source.family != "number":
        return
    for sign, closed, open in ((1, "minimum", "exclusiveMinimum"), (-1, "maximum", "exclusiveMaximum")):
        bounds = [_bound(sign * ours[key], key == open, source) for key in (closed, open) if key in ours]
        for key in (closed, open):
            if key in theirs and (
                not bounds or max(bounds) < _bound(sign * theirs[key], key == open, source)
            ):
                yield key
    if "multipleOf" in theirs:
        step = ours.get("multipleOf", 1 if source.type == "integer" else None)
        if step is None or Fraction(str(step)) % Fraction(str(theirs["multipleOf"])):
            yield "multipleOf"


def _bound(value: float, is_open: bool, shape: Shape) -> tuple[float, bool]:
    """A lower bound, such that a stricter one sorts later. Among integers, `> 0` is `>= 1`."""
    if shape.type == "integer":
        return (math.floor(value) + 1 if is_open else math.ceil(value)), False
    return value, is_open


def _implied(shape: Shape) -> Schema:
    value = json.loads(shape.value or "null")
    if isinstance(value, str):
        return {"minLength": len(value), "maxLength": len(value)}
    if shape.family == "number" and value is not None and abs(value) < math.inf:
        return {"minimum": value, "maximum": value, "multipleOf": value}
    return shape.keywords
