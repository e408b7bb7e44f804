"""What `diff` reports. A rule's id is stored in users' settings, so it never changes."""

from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias

from ..json_schema.files import json_text

Audience: TypeAlias = Literal["readers", "callers", "paused runs", "stored conversations"]
Severity: TypeAlias = Literal["breaking", "notice"]

PREFIXES: dict[Audience, str] = {"readers": "", "callers": "input-", "paused runs": "paused-"}

_NARROWINGS = """
    required-field-added field-made-required field-removed field-renamed type-changed null-refused
    constant-changed enum-value-removed variant-removed limit-tightened
""".split()  # noqa: SIM905
_BREAKS = """
    field-removed field-renamed field-made-optional field-added-to-closed type-changed made-nullable
    constant-changed enum-value-added variant-added limit-loosened tool-removed link-removed
    paused-tool-removed paused-link-removed paused-wait-removed paused-agent-renamed
    paused-link-changed paused-workflow-changed stored-state-changed stored-private-state-changed
""".split()  # noqa: SIM905
_NOTICES = (
    "tool-added",
    "link-added",
    "wait-added",
    "state-added",
    "event-added",
    "input-field-ignored",
    "paused-earlier-call",
)

UNJUDGED = "cannot-judge"
RULES: dict[str, Severity] = {
    **dict.fromkeys(_BREAKS, "breaking"),
    **{prefix + rule: "breaking" for prefix in ("input-", "paused-") for rule in _NARROWINGS},
    UNJUDGED: "breaking",
    **dict.fromkeys(_NOTICES, "notice"),
}


@dataclass(frozen=True, slots=True)
class Change:
    rule: str
    affects: Audience
    path: str
    message: str

    @property
    def severity(self) -> Severity:
        return RULES[self.rule]

    def __str__(self) -> str:
        verb = "breaks" if self.severity == "breaking" else "notice for"
        verb = "may break" if self.rule in (UNJUDGED, "stored-private-state-changed") else verb
        return f"{self.path}: {self.message} ({verb} {self.affects}) [{self.rule}]"


@dataclass(frozen=True, slots=True)
class Report:
    changes: tuple[Change, ...]
    ignored: tuple[Change, ...] = ()
    strict: bool = False

    @property
    def breaking(self) -> tuple[Change, ...]:
        return tuple(change for change in self.changes if change.severity == "breaking")

    @property
    def notices(self) -> tuple[Change, ...]:
        return tuple(change for change in self.changes if change.severity == "notice")

    @property
    def ok(self) -> bool:
        """Nothing breaks and, if strict, there is no notice."""
        return not (self.changes if self.strict else self.breaking)

    def __str__(self) -> str:
        counts = [
            _counted(len(self.breaking), "breaking change") if self.breaking else "Nothing breaks",
            *([_counted(len(self.notices), "notice")] if self.notices else ()),
            *([f"{len(self.ignored)} ignored"] if self.ignored else ()),
        ]
        ending = ". Notices fail a strict check." if self.strict and self.notices else "."
        return "\n".join([*map(str, (*self.breaking, *self.notices)), ", ".join(counts) + ending])

    def to_json(self) -> str:
        def listed(changes: tuple[Change, ...]) -> list[dict[str, str]]:
            return [{"severity": change.severity, **asdict(change)} for change in changes]

        return json_text({"ok": self.ok, "changes": listed(self.changes), "ignored": listed(self.ignored)})


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
