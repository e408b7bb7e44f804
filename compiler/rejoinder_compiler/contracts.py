"""What the runtime uses to export a contract and to compare two."""

from .diff.changes import RULES, Change, Report
from .diff.find import find_changes
from .diff.stored import ContractError, Stored, read_contract
from .emit.contracts.formats import Format, text_of

__all__ = [
    "RULES",
    "Change",
    "ContractError",
    "Format",
    "Report",
    "Stored",
    "find_changes",
    "read_contract",
    "text_of",
]
