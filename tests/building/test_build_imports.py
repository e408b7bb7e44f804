"""A build imports the user's code in a child process, and leaves nothing that fails to import."""

import os
import socket
import subprocess
import sys
import time

import pytest

from building.projects import AGENT, python, read_tree, rejoinder, write, write_all
from rejoinder.cli import child

EXPORTS = """[tool.rejoinder]
exports = [
    { target = "shop.agents:Clerk", format = "typescript", output = "a.ts" },
    { target = "shop:Clerk", format = "json-schema", output = "b.json" },
    { target = "%sshop/agents.py:Clerk", format = "openapi", output = "c.json" },
]
"""
COMPUTE = "import time\nend = time.monotonic() + 3\nwhile time.monotonic() < end: pass\n"
LISTEN_IN_A_WORKER = """
import subprocess, sys
subprocess.run([sys.executable, "-c", '''
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
with open("port.tmp", "w") as file: file.write(str(server.getsockname()[1]))
os.rename("port.tmp", "port")
time.sleep(100)
'''])
"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(child, "MAX_WAITING_SECONDS", 1.5)


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_closed(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(port))) != 0


@pytest.mark.parametrize(("start", "method"), [("", child.START_METHOD), ("src/", "spawn")])
def test_stubs_and_exports_come_from_one_import(build, tmp_path, monkeypatch, start, method):
    monkeypatch.setattr(child, "START_METHOD", method)
    count = "with open('imports', 'a') as log: log.write('x')\n"
    write(tmp_path / "pyproject.toml", EXPORTS % start)
    write(tmp_path / start / "shop/__init__.py", "from .agents import Clerk\n")
    write(tmp_path / start / "shop/agents.py", AGENT + count)
    assert build()[0] == 0
    files = read_tree(tmp_path)
    assert files["imports"] == b"x"
    assert all(b"ClerkCountCall" in files[name] for name in ("a.ts", "b.json", "c.json"))


@pytest.mark.parametrize(
    "line",
    [
        "import fastapi, uvicorn; uvicorn.run(fastapi.FastAPI(), host='127.0.0.1', port=0)",
        "import http.server as h; h.HTTPServer(('127.0.0.1', 0), h.BaseHTTPRequestHandler).serve_forever()",
        "while True: __import__('time').sleep(0.1)",
    ],
    ids=["uvicorn", "http.server", "worker"],
)
def test_names_the_line_that_waits_for_ever(build, tmp_path, impatient, line):
    write_all(tmp_path, {"shop.py": "import app\n" + AGENT, "app.py": f"LIMIT = 1\n{line}\n"})
    code, said = build()
    assert (code, [*read_tree(tmp_path)]) == (2, ["app.py", "shop.py"])
    assert "app.py:2: error[import-timeout]: the import has only waited" in said


def test_a_module_may_patch_its_process_with_gevent(build, tmp_path, impatient):
    start = "import time, gevent.monkey\ngevent.monkey.patch_all(ssl=False)\n"
    write(tmp_path / "shop.py", start + AGENT + "time.sleep(0.6)\n")
    assert build()[0] == 0
    write(tmp_path / "shop.py", start + AGENT + "time.sleep(100)\n")
    assert "error[import-timeout]: the import has only waited" in build()[1]


@pytest.mark.parametrize(
    "files",
    [
        {"heavy.py": COMPUTE},
        {
            "heavy.py": "import sys\nsys.path.append('site-packages')\nimport on_a_slow_disk\n",
            "site-packages/on_a_slow_disk.py": "import time\ntime.sleep(3)\n",
        },
        {"heavy.py": "import time\ntime.sleep(3)\n", "pyproject.toml": "tool.rejoinder.import-timeout = 60"},
    ],
    ids=["computes", "library", "setting"],
)
def test_a_slow_import_builds(build, tmp_path, impatient, files):
    write_all(tmp_path, files | {"shop.py": "import heavy\n" + AGENT})
    code, said = build()
    assert code == 0, said


@pytest.mark.parametrize("line", ["while True: pass", "sum(range(10**15))"])
def test_work_has_a_limit_too(build, tmp_path, line):
    write_all(tmp_path, {"pyproject.toml": "tool.rejoinder.import-timeout = 1.5", "shop.py": AGENT + line})
    code, said = build()
    assert (code, said.partition(":")[0]) == (2, "shop.py")
    assert "has not finished in 1.5 s" in said


@pytest.mark.skipif(os.name == "nt", reason="it has no process groups")
@pytest.mark.parametrize("is_killed", [False, True])
def test_what_an_import_started_ends_with_the_build(tmp_path, is_killed):
    write(tmp_path / "shop.py", AGENT + LISTEN_IN_A_WORKER)
    with subprocess.Popen([sys.executable, "-m", "rejoinder", "build"], cwd=tmp_path) as process:
        assert eventually((tmp_path / "port").exists)
        if is_killed:
            process.kill()
    assert eventually(lambda: is_closed((tmp_path / "port").read_bytes()))


@pytest.mark.parametrize(
    ("line", "cause"),
    [("import os; os._exit(0)", "with exit code 0"), ("input()", "EOFError"), ("exit(0)", "SystemExit")],
)
def test_a_module_that_ends_its_process_fails_the_build(tmp_path, line, cause):
    write(tmp_path / "shop.py", AGENT + line)
    done = rejoinder(tmp_path, "build")
    assert done.returncode == 2
    assert "error[import-failed]" in done.stderr and cause in done.stderr


def test_a_module_may_use_its_process_freely(tmp_path):
    more = (
        "import multiprocessing, os, threading\nmultiprocessing.set_start_method('spawn')\n"
        "threading.Thread(target=threading.Event().wait).start()\n"
        "os.write(1, b'noise'); print('noise'); os.chdir('..')\n"
    )
    write(tmp_path / "shop.py", AGENT + more)
    done = rejoinder(tmp_path, "build")
    assert (done.returncode, done.stdout) == (
        0,
        "wrote _shop_types.py\nwrote _shop_types.pyi\nwrote shop.py\n",
    )


@pytest.mark.parametrize("moved", ["shop/bank/tills.py", "shop/bank/agents.py", "bank/tills.py", "tills.py"])
@pytest.mark.parametrize("start", ["", "import shop.limits\n"], ids=["relative", "absolute"])
def test_follows_a_module_to_another_package(build, tmp_path, moved, start):
    empty = [
        "shop/limits.py",
        *(f"{each}/__init__.py" for each in ("shop", "shop/desk", "shop/bank", "bank")),
    ]
    write_all(tmp_path, dict.fromkeys(empty, "") | {"shop/desk/agents.py": start + AGENT})
    assert build()[0] == 0
    (tmp_path / "shop/desk/agents.py").rename(tmp_path / moved)
    assert build()[0] == 0
    done = python(tmp_path, "-c", f"import {moved.removesuffix('.py').replace('/', '.')}")
    assert done.returncode == 0, done.stderr
    assert build() == (0, "up to date\n")


def test_an_agent_that_moved_out_keeps_the_types_of_one_that_stayed(build, tmp_path):
    write(tmp_path / "shop.py", AGENT.replace("Clerk", "Keeper"))
    moved = AGENT.replace(
        "class Clerk(", "from _shop_types import ClerkTypes, KeeperResponse\nclass Clerk(ClerkTypes, "
    )
    write(tmp_path / "tills.py", moved)
    assert build()[0] == 0
    done = python(tmp_path, "-c", "import shop, tills; assert tills.KeeperResponse is shop.Keeper.Response")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("from ._agents_types import ClerkCountingCall", "the closest name is `ClerkCountCall`"),
        ("from shop._old_types import ClerkResponse", "no module `shop._old_types`"),
        ("import shop._plain_types", "no module `shop._plain_types`"),
        ("from . import _plain_types", "no module `_plain_types`"),
    ],
)
def test_refuses_to_leave_an_import_that_fails(build, tmp_path, line, cause):
    files = {"shop/__init__.py": "", "shop/plain.py": "", "shop/agents.py": AGENT, "shop/views.py": line}
    write_all(tmp_path, files)
    code, said = build()
    assert (code, read_tree(tmp_path).keys()) == (2, files.keys())
    assert "shop/views.py:1: error[stale-import]" in said and cause in said


def test_other_imports_of_such_names_are_not_stale(build, tmp_path):
    views = """
        from . import _number_types
        from ._agents_types import ClerkEvent, ClerkOutcome, ClerkResponse
        from ._mime_types import KNOWN
        try:
            from ._fast_types import Reader
        except ImportError:
            pass
    """
    files = {"__init__.py": "_number_types = ()", "_mime_types.py": "KNOWN = ()", "views.py": views}
    write_all(tmp_path / "shop", files | {"agents.py": AGENT})
    assert build()[0] == 0
    assert python(tmp_path, "-c", "import shop.views").returncode == 0


@pytest.mark.parametrize(
    "setting", ["import-timeout = 0", "import-timeout = true", 'import-timeout = "9"', "django-settings = 1"]
)
def test_a_wrong_setting_is_named(build, tmp_path, setting):
    write(tmp_path / "pyproject.toml", f"[tool.rejoinder]\n{setting}\n")
    code, said = build()
    assert code == 2
    assert f"`{setting.split()[0]}` in [tool.rejoinder] must be" in said
