"""What the runtime uses to read, check, copy and write values."""

from .core_schemas import for_model_text
from .model_text import MAX_NESTING, read_exactly, unfenced, write_exactly
from .omittable import NoneMeansAbsent, Omittable
from .parsing import Invalid, describe, rule_of
from .recorded_schemas import MASK
from .snapshots import pin_generated, snapshot
from .value_type import ValueType, validator_of

__all__ = [
    "MASK",
    "MAX_NESTING",
    "Invalid",
    "NoneMeansAbsent",
    "Omittable",
    "ValueType",
    "describe",
    "for_model_text",
    "pin_generated",
    "read_exactly",
    "rule_of",
    "snapshot",
    "unfenced",
    "validator_of",
    "write_exactly",
]
