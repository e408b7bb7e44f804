"""Values of SQLModel, numpy and pandas. A library that is not imported has made none, so none is imported."""

import sys
from typing import Any

_STATE = "_sa_instance_state"


def is_table(cls: Any) -> bool:
    return has_sqlmodel_base(cls) and hasattr(cls, "__table__")


def is_row(model: Any) -> bool:
    return _STATE in model.__dict__ and is_table(type(model))


def has_sqlmodel_base(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("sqlmodel"), "SQLModel", ()))


def has_sqlmodel_init(cls: Any) -> bool:
    """That `__init__` adds nothing to validation, and for a table it skips it."""
    return has_sqlmodel_base(cls) and (
        is_table(cls) or cls.__init__ is sys.modules["sqlmodel"].SQLModel.__init__
    )


def as_row(model: Any) -> Any:
    """Gives a table's instance the state that SQLAlchemy needs. Its `__init__` could change the values."""
    if _STATE not in vars(model):
        mapper = type(model).__mapper__
        mapper.registry.configure(cascade=True)
        mapper.class_manager.setup_instance(model)
    return model


def as_builtin(value: Any) -> Any:
    """The plain Python form of a scalar or an array. Any other value is given back."""
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.ndarray):
            return [*value] if value.dtype.kind in "mM" and value.ndim else value.tolist()
        if isinstance(value, numpy.datetime64 | numpy.timedelta64) and type(value.item()) is int:
            value = value.astype(f"{value.dtype.kind}8[us]")  # or else it is a count of nanoseconds
        if isinstance(value, numpy.generic):
            return float(value) if isinstance(value, numpy.floating) else value.item()
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NaT or value is pandas.NA:
            return None
        if isinstance(value, pandas.Timestamp):
            return value.to_pydatetime(warn=False)
        if isinstance(value, pandas.Timedelta):
            return value.to_pytimedelta()
        if isinstance(value, pandas.Index):
            return value.tolist()
    return value


def series_forms(value: Any) -> tuple[Any, Any] | None:
    """A series with its labels and without, the likelier first. Row numbers are not labels."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(value, pandas.Series)):
        return None
    index, items = value.index, value.tolist()
    pairs = [*zip(index.tolist(), items, strict=True)]
    labelled = dict(pairs) if index.is_unique and index.nlevels == 1 else pairs
    return (items, labelled) if index.name is None and index.dtype.kind in "iu" else (labelled, items)
