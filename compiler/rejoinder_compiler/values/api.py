"""What the runtime uses to read, check, copy and write values."""

from .core_schemas import validator_of
from .internals import new_model
from .model_schemas import for_json
from .model_text import MAX_NESTING, read_exactly, unfenced, write_exactly
from .omittable import NoneMeansAbsent, Omittable
from .parsing import Invalid, describe, rule_of
from .recorded_schemas import MASK
from .snapshots import ReadFailed, Unrecordable, pin_generated, snapshot
from .value_type import ValueType

__all__ = [
    "MASK",
    "MAX_NESTING",
    "Invalid",
    "NoneMeansAbsent",
    "Omittable",
    "ReadFailed",
    "Unrecordable",
    "ValueType",
    "describe",
    "for_json",
    "new_model",
    "pin_generated",
    "read_exactly",
    "rule_of",
    "snapshot",
    "unfenced",
    "validator_of",
    "write_exactly",
]
