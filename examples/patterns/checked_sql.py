"""SQL that is checked against a real database, and sent back with the database's own error."""

import sqlite3
from contextlib import closing

from _checked_sql_types import AnalystTypes
from pydantic import BaseModel

from rejoinder import BaseAgent, Retry, hook
from rejoinder.testing import ScriptedModel

SCHEMA = "create table orders (id integer primary key, customer text, total real)"


class Query(BaseModel):
    sql: str


class Analyst(AnalystTypes, BaseAgent[Query]):
    instructions = f"Write one SQLite query that answers the question. The schema: {SCHEMA}"
    database: sqlite3.Connection

    @hook.output
    def compiles(self, output: Query) -> None:
        try:
            # As a subquery it can only read, and `explain` does not run it.
            self.database.execute(f"explain select * from ({output.sql.rstrip('; ')})")
        except sqlite3.Error as error:
            raise Retry(f"SQLite says: {error}") from error


async def main() -> None:
    answers = [Query(sql="select sum(price) from orders"), Query(sql="select sum(total) from orders")]
    # Sync hooks and tools run off the event loop, one at a time.
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.execute(SCHEMA)
        database.executemany("insert into orders values (null, ?, ?)", [("a", 12.5), ("b", 30)])
        database.execute("pragma query_only = on")
        analyst = Analyst(model=ScriptedModel(answers, strict=True), database=database)
        response = await analyst("How much have we sold?")
        print(response.openai_messages[2]["content"])
        print(response.final_output.sql, "->", database.execute(response.final_output.sql).fetchall())
