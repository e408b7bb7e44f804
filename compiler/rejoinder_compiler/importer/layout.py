from ..printing.layout import WIDTH, docstring, statement

__all__ = ["WIDTH", "docstring", "statement"]
