"""Runs imported tools offline. `library_tools.py` was written, in this folder, by

rejoinder import tools.json --class LibraryTools -o library_tools.py
"""

import asyncio
from typing import Any

from _demo_types import LibrarianTypes
from library_tools import LibraryTools

from rejoinder.testing import ScriptedModel, call


class Librarian(LibrarianTypes, LibraryTools):
    instructions = "You look after a small library's loans."

    # With a real MCP server, drop this method and pass `server=`.
    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        print(f"back end got {name} {arguments}")
        if name == "loans.overdue":
            return {"loans": [{"id": 7, "title": "Middlemarch", "due": "2025-03-01"}]}
        return f"Loan {arguments['id']} is closed."


async def main() -> None:
    model = ScriptedModel(
        [
            [call("loans.overdue", before="2026-01-01")],
            [call("loans.write-off", id=7, reason="lost")],
            "Middlemarch was ten months late, and is written off.",
        ]
    )
    librarian = Librarian(model=model)
    outcome = await librarian.run("Write off whatever was due last year.")

    for record in outcome.calls(Librarian.loans_overdue):
        for loan in record.output.loans:
            print(f"typed result: {loan.title}, due {loan.due:%d %B %Y}")

    # The source does not mark `loans.write-off` as harmless, so it waits.
    if outcome.status == "paused":
        print("approving", ", ".join(waiting.tool for waiting in outcome.pending))
        outcome = await librarian.resume(outcome, [waiting.approve() for waiting in outcome.pending])

    for closed in outcome.calls(Librarian.loans_write_off):
        print("MCP content:", closed.output.text)
    print(outcome.output_or_raise())


if __name__ == "__main__":
    asyncio.run(main())
