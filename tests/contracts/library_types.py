"""An agent that takes and returns each type whose description is the library's to choose.

The contracts in `saved/` that have this module's name were exported from it, so it must not change.
"""

import datetime
import enum
import ipaddress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AnyUrl, AwareDatetime, BaseModel, Field, NaiveDatetime, SecretStr

from rejoinder import BaseAgent, tool


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    DELETE = 8


class Mode(enum.IntFlag):
    FAST = 1
    SAFE = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Size(enum.Enum):
    """How big."""

    SMALL = "s"
    LARGE = "l"


class Values(BaseModel):
    moment: datetime.datetime
    aware: AwareDatetime
    naive: NaiveDatetime
    day: datetime.date
    at: datetime.time
    length: datetime.timedelta
    maybe: datetime.datetime | None = None
    price: Decimal
    cents: Annotated[Decimal, Field(max_digits=6, decimal_places=2)]
    id: UUID
    url: AnyUrl
    path: Path
    address: ipaddress.IPv4Address
    blob: bytes
    secret: SecretStr
    ratio: float
    access: Access
    mode: Mode
    level: Level
    sizes: set[Size]
    by_size: dict[Size, int]
    by_level: dict[Level, int]
    by_number: dict[Literal[1, 2], int]
    by_day: dict[datetime.date, int]
    code: Annotated[str, Field(pattern=r"(?i)^a\-b$")]


class Archive(BaseAgent[Values, Values]):
    @tool
    def find(self, values: Values, since: datetime.datetime, access: Access) -> Values: ...

    @tool(needs_approval=True)
    def replace(self, values: Values, since: datetime.datetime, access: Access) -> Values: ...

    @tool(external=True)
    def ask(self, level: Level) -> datetime.datetime: ...
