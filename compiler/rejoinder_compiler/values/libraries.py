"""Values of database and data libraries. One that is not imported has made none, so none is imported."""

import sys
from typing import Any

_STATE = "_sa_instance_state"


def is_table(cls: Any) -> bool:
    return has_sqlmodel_base(cls) and hasattr(cls, "__table__")


def is_row(model: Any) -> bool:
    return _STATE in model.__dict__ and is_table(type(model))


def has_sqlmodel_base(cls: type) -> bool:
    return issubclass(cls, _class("sqlmodel", "SQLModel"))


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


def labelled_forms(value: Any) -> tuple[Any, Any] | None:
    """A series or a query's row with its labels and without, the likelier first."""
    if is_series(value):
        labels, items = value.index.tolist(), value.tolist()
    elif isinstance(value, _class("sqlalchemy", "Row")):
        labels, items = value._fields, [*value]
    elif isinstance(value, _class("sqlite3", "Row")):
        labels, items = value.keys(), [*value]
    else:
        return None
    pairs = [*zip(labels, items, strict=True)]
    are_keys = len({*labels}) == len(labels) and not any(isinstance(label, tuple) for label in labels)
    labelled = dict(pairs) if are_keys else pairs
    is_numbered = is_series(value) and value.index.name is None and value.index.dtype.kind in "iu"
    return (items, labelled) if is_numbered else (labelled, items)


def is_series(value: Any) -> bool:
    return isinstance(value, _class("pandas", "Series"))


def _class(module: str, name: str) -> Any:
    """For `isinstance`. Nothing is an instance of a class whose library is not imported."""
    return getattr(sys.modules.get(module), name, ())
