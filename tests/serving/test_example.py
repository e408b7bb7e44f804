import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "service"


def python(*args, cwd):
    ran = subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_typescript_client_compiles_and_completes_an_approval(node_tools, tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "service")
    python("-m", "rejoinder", "export", "app.py:Desk", "--format", "typescript", "-o", "desk.ts", cwd=copy)
    client = (copy / "client.ts").read_text("utf-8")
    (copy / "wrong.ts").write_text(client.replace("output.item", "output.itme"), "utf-8")
    settings = (copy / "tsconfig.json").read_text("utf-8")
    (copy / "tsconfig.json").write_text(settings.replace('"client.ts"', '"client.ts", "wrong.ts"'), "utf-8")
    (error,) = node_tools.run("tsc", "--strict", "--project", copy, cwd=copy).stdout.splitlines()
    assert error.startswith("wrong.ts") and "'itme'" in error
    assert python("demo.py", cwd=copy).splitlines() == [
        "Found order 7: Gooseneck kettle, 49.90.",
        "The manager approves 49.90 for order 7.",
        "Refunded 49.90.",
        "Sorry about the kettle. We have refunded 49.90.",
        "The run is completed, after 3 model calls.",
    ]
