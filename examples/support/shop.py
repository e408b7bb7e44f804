"""The shop's SQLite database."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from pydantic import BaseModel

SAMPLE_ORDER = UUID("7d9f3c52-1b6e-4a08-9c41-5e2a8f0b6d13")


class Status(StrEnum):
    SHIPPED = "shipped"
    DELIVERED = "delivered"


class Order(BaseModel):
    id: UUID
    item: str
    total: Decimal
    status: Status
    placed_at: datetime


class Receipt(BaseModel):
    id: UUID
    order_id: UUID
    amount: Decimal
    issued_at: datetime


class Shop:
    """Sync tools run in threads, so each query has its own connection."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._query("create table if not exists orders (id primary key, item, total, status, placed_at)")
        self._query("create table if not exists refunds (id primary key, order_id unique, amount, issued_at)")
        sample = (SAMPLE_ORDER, "Gooseneck kettle", "49.90", Status.DELIVERED, "2026-12-18T09:30:00Z")
        self._query("insert or ignore into orders values (?, ?, ?, ?, ?)", *sample)

    def order(self, order_id: UUID) -> Order | None:
        rows = self._query("select * from orders where id = ?", order_id)
        return Order(**rows[0]) if rows else None

    def refunds(self, order_id: UUID) -> list[Receipt]:
        return [Receipt(**row) for row in self._query("select * from refunds where order_id = ?", order_id)]

    def refund(self, order_id: UUID, amount: Decimal) -> Receipt | None:
        """`None` if the order has been refunded before."""
        values = (uuid4(), order_id, amount, datetime.now(UTC))
        rows = self._query("insert or ignore into refunds values (?, ?, ?, ?) returning *", *values)
        return Receipt(**rows[0]) if rows else None

    def _query(self, sql: str, *values: object) -> list[dict[str, Any]]:
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql, [str(value) for value in values])]
