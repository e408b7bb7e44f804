"""Times `rejoinder build`, less the time that the agents take to import: python benchmarks/building.py"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

TOOL = '''
    @tool
    def tool_{number}(self, order_id: UUID, limit_{number}: int = 5) -> list[Order]:
        """Find orders."""
        return []
'''
START = """from uuid import UUID

from pydantic import BaseModel

from rejoinder import BaseAgent, tool


class Order(BaseModel):
    id: UUID
"""


def seconds(folder: str, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-B", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure(agents: int, tools: int) -> tuple[float, float, float]:
    """The import, a first build and a second one."""
    body = "".join(TOOL.format(number=number) for number in range(tools))
    source = START + "".join(f"\n\nclass Agent{number}(BaseAgent):{body}" for number in range(agents))
    with TemporaryDirectory() as folder:
        Path(folder, "agents.py").write_text(source, "utf-8")
        imported = seconds(folder, "-c", "import agents")
        first, second = (seconds(folder, "-m", "rejoinder", "build") - imported for _ in range(2))
    return imported, first, second


if __name__ == "__main__":
    print("agents x tools   import   first build   second build   (seconds, median of 3)")
    for size in ((10, 10), (100, 10), (1, 200)):
        imported, first, second = map(median, zip(*(measure(*size) for _ in range(3)), strict=True))
        print(f"{size[0]:>6} x {size[1]:<5} {imported:>8.2f} {first:>13.2f} {second:>14.2f}")
