from ...json_schema.keywords import Schema, choices_of
from ...json_schema.references import name_in, reachable, reference, repoint
from ...json_schema.walk import rewrite

__all__ = ["Schema", "choices_of", "name_in", "reachable", "reference", "repoint", "rewrite"]
