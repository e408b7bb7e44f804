"""What instances of an agent share, and the descriptions that `python -OO` would strip."""

import dataclasses
import subprocess
import sys
import threading
from collections import defaultdict, deque
from typing import Any

import pytest
from pydantic import Field

from rejoinder import BaseAgent


class Cache(dict):
    pass


def two_values(default):
    class Shop(BaseAgent):
        value: Any = default

    return Shop().value, Shop().value


@pytest.mark.parametrize(
    "declare", [lambda x: x, lambda x: Field(default=x), lambda x: dataclasses.field(default=x)]
)
@pytest.mark.parametrize(
    "hold", [list, tuple, deque, lambda x: dict(enumerate(x)), lambda x: Cache({0: x[0]})]
)
def test_containers_are_copied_at_any_depth_and_other_objects_are_not(declare, hold):
    lock, cache = threading.Lock(), Cache()
    default = hold([defaultdict(list, items=[{"kettle"}], uses=(lock, cache))])
    first, second = two_values(declare(default))
    first[0]["items"][0].add("mug")
    first[0]["new"].append(1)
    assert type(second) is type(default)
    assert second[0] == {"items": [{"kettle"}], "uses": (lock, cache)}
    assert second[0]["uses"][1] is cache


def test_a_default_that_holds_itself():
    default = []
    default.append(default)
    first, second = two_values(default)
    assert first[0] is first is not second


PROGRAM = '''
import enum, functools
from pydantic import BaseModel
from rejoinder import BaseAgent, tool
from rejoinder.contracts import export

def logged(method):
    return functools.wraps(method)(lambda *args, **kwargs: method(*args, **kwargs))

class Depth(enum.Enum):
    %s
    ALL = "all"

class Scope(BaseModel):
    depths: list[Depth]

class Files(BaseAgent):
    """Keeps the files."""

    @tool
    @logged
    async def wipe(self, scope: Scope) -> None:
        """Only when asked twice.

        Args:
            scope: What goes.
        """

class Mine(Files):
    async def wipe(self, scope: Scope) -> None: ...

print(export(Mine))
'''


def run(tmp_path, source, *options):
    (tmp_path / "main.py").write_text(source, "utf-8")
    command = [sys.executable, "-B", *options]
    return subprocess.run(command, cwd=tmp_path, input=source, capture_output=True, text=True, check=True)


def test_descriptions_are_read_from_the_source_under_oo(tmp_path):
    done = run(tmp_path, PROGRAM % "", "-OO", "main.py")
    assert all(text in done.stdout for text in ("Keeps the files.", "Only when asked twice.", "What goes."))
    assert done.stderr == ""


def test_a_description_that_is_lost_under_oo_is_named(tmp_path):
    assert (
        "-OO` strips the docstring of `Depth`"
        in run(tmp_path, PROGRAM % '"How far."', "-OO", "main.py").stderr
    )
    assert "-OO` strips the docstring of `Files.wipe`" in run(tmp_path, PROGRAM % "", "-OO", "-").stderr
