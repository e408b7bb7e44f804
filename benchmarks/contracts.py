"""Times each export and `diff` on agents of growing size, in CPU milliseconds.

python benchmarks/contracts.py [TOOLS ...]
"""

import argparse
import datetime
import gc
import json
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field, create_model
from report import figure, table, table_line

from rejoinder import BaseAgent, tool
from rejoinder.contracts import FORMATS, diff, export

LINKS = 50


def make_tool(index: int, price: type) -> Any:
    line = create_model(f"Line{index}", sku=str, price=price, count=Annotated[int, Field(ge=1, le=index + 1)])
    order = create_model(
        f"Order{index}", id=UUID, lines=list[line], state=Literal["open", "paid"], at=datetime.datetime | None
    )

    def method(self: Any, order_id: UUID, lines: list[line], note: str = "") -> order:
        """Change an order."""

    return tool(needs_approval=index % 5 == 0)(method)


def wide_agent(tools: int, price: type = Decimal) -> Any:
    """Each tool has two models of its own."""
    return type("Wide", (BaseAgent,), {f"tool_{index}": make_tool(index, price) for index in range(tools)})


def hub_agent(target: type, links: int) -> Any:
    return type("Hub", (BaseAgent,), {"__annotations__": {f"link_{index}": target for index in range(links)}})


def cpu_ms(work: Callable[[], object]) -> float:
    gc.collect()
    gc.freeze()  # earlier rounds' classes are not this round's cost
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[20, 200], metavar="TOOLS")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for format in FORMATS:
        export(wide_agent(1), format)  # imports are not timed

    print(table(["Tools", *FORMATS, "diff, same", "diff, all"]))
    for count in args.counts:
        # A new class each time, as in a new process: none of its models has been made yet.
        times = [
            min(cpu_ms(partial(export, wide_agent(count), format)) for _ in range(args.repeats))
            for format in FORMATS
        ]
        old = export(wide_agent(count))
        for new in (old, export(wide_agent(count, price=float))):
            times.append(min(cpu_ms(partial(diff, old, new)) for _ in range(args.repeats)))
        print(table_line([str(count), *map(figure, times)]))

    print()
    target = wide_agent(args.counts[-1])
    for links in (1, LINKS):
        text = export(hub_agent(target, links))
        copies = (
            sum("final_output" in each.get("properties", ()) for each in json.loads(text)["$defs"].values())
            - 1
        )
        print(
            f"linked {links} times: {len(text) / 1000:,.0f} kB, and its response is defined {copies} time(s)"
        )


if __name__ == "__main__":
    main()
