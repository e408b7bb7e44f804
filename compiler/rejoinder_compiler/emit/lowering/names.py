"""Legal, distinct wire names."""

import re
import zlib
from collections.abc import Collection


def wire_names(names: Collection[str], legal: re.Pattern[str]) -> dict[str, str]:
    """A legal name is kept, whatever else would map to it."""
    wire = {name: name for name in names if legal.fullmatch(name)}
    taken = set(wire)
    for name in names:
        if name not in wire:
            wire[name] = legal_name(name, legal, taken)
            taken.add(wire[name])
    return wire


def legal_name(name: str, legal: re.Pattern[str], taken: Collection[str] = ()) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not legal.fullmatch(plain[:1]):
        plain = f"_{plain}"
    candidate = plain
    digest = zlib.crc32(name.encode(errors="replace"))
    while candidate in taken or not legal.fullmatch(candidate):
        candidate = f"{plain[:55]}_{digest:08x}"
        digest = (digest + 1) % 2**32
    return candidate
