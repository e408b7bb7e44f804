class SourceError(ValueError):
    """The source cannot be imported. `args` are lines that say where, why and what to do."""

    def __str__(self) -> str:
        return "\n  ".join(self.args)


class SchemaError(ValueError):
    """One schema has no clear meaning."""
