"""The names of a contract's definitions. They depend on the agent alone, never on the order of imports."""

import keyword
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from ...ir.names import claim, pascal_case
from ...json_schema.keywords import Schema
from ...json_schema.references import repoint


@dataclass(frozen=True, slots=True)
class Origin:
    """The type that a definition describes."""

    core_ref: str
    """Pydantic's key for it: `shop.Page:4711[shop.Order:4712]`."""
    mode: str

    @property
    def is_builtin(self) -> bool:
        return self.core_ref.startswith("rejoinder.")

    def name(self, qualifiers: int = 0) -> str:
        """With that many of the modules and scopes around each class, innermost first."""
        words = []
        for part in re.split(r"[\[\],]", self.core_ref):
            path = [step for step in part.rsplit(":", 1)[0].split(".") if step != "<locals>"]
            words += path[-1 - qualifiers :]
        return portable("".join(map(pascal_case, words)))


def portable(name: str) -> str:
    """A name that OpenAPI, TypeScript and Python all take."""
    letters = (each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    name = re.sub(r"[^A-Za-z0-9_]", lambda found: f"U{ord(found[0]):04x}", "".join(letters))
    return name if re.match(r"_*[A-Za-z]", name) and not keyword.iskeyword(name) else f"Model{name}"


def assign_names(
    definitions: Mapping[str, Schema], origins: Mapping[str, Origin], fixed: Mapping[str, str]
) -> dict[str, str]:
    """A name for each key. `fixed` has those that the compiler decided, and a user's class yields to them."""
    taken: set[str] = set()
    builtin = {key: origins[key].name() for key in definitions if key in origins and origins[key].is_builtin}
    names = {key: claim(portable(name), taken) for key, name in (builtin | dict(fixed)).items()}
    dumped = {origins[key].core_ref: key for key in definitions.keys() & origins if _is_dump(origins[key])}
    twins = {
        key: dumped[origins[key].core_ref]
        for key in definitions
        if key not in names and not _is_dump(origins[key]) and origins[key].core_ref in dumped
    }
    waiting = [key for key in definitions if key not in names and key not in twins]
    # Classes of one name are all qualified: which of them comes first must not matter.
    for qualifiers in range(4):
        wanted = {key: origins[key].name(qualifiers) for key in waiting}
        counts = Counter(wanted.values())
        free = {key: name for key, name in wanted.items() if counts[name] == 1 and name not in taken}
        names |= free
        taken.update(free.values())
        waiting = [key for key in waiting if key not in free]
    names |= {key: claim(origins[key].name(), taken) for key in waiting}
    alike = _alike(twins, definitions)
    return names | {
        key: names[twin] if key in alike else claim(f"{names[twin]}Input", taken)
        for key, twin in twins.items()
    }


def _is_dump(origin: Origin) -> bool:
    return origin.mode == "serialization"


def _alike(twins: Mapping[str, str], definitions: Mapping[str, Schema]) -> set[str]:
    """Of the types that are both read and dumped, those whose two schemas are the same all the way down."""
    users: defaultdict[str, list[str]] = defaultdict(list)
    different = []
    for key, twin in twins.items():

        def as_dumped(name: str, user: str = key) -> str:
            users[name].append(user)
            return twins.get(name, name)

        if repoint(definitions[key], as_dumped) != repoint(definitions[twin], str):
            different.append(key)
    for key in different:
        different += users.pop(key, ())
    return twins.keys() - different
