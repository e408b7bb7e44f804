from ...printing.imports import Imports, import_statement

__all__ = ["Imports", "import_statement"]
