"""A run store whose runs go on in Temporal workers, which take over from one another."""

try:
    from .store import TemporalStore
except ModuleNotFoundError as error:
    error.add_note("Temporal needs an extra: install rejoinder again, with `[temporal]`.")
    raise

__all__ = ["TemporalStore"]
