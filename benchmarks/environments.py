"""The contenders, each in a virtual environment of its own with its bytecode compiled."""

import compileall
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from workload import Tool, as_agent_class, as_functions, as_functions_and_schemas

BENCHMARKS = Path(__file__).resolve().parent
ROOT = BENCHMARKS.parent
CACHE = ROOT / ".cache" / "bench"

# Nothing else is inherited, so no key, proxy, base URL or Python setting reaches a timed process.
VARIABLES = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ} | {
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass(frozen=True)
class Contender:
    name: str
    distribution: str
    requirements: tuple[str, ...]
    write_tools: Callable[[Sequence[Tool]], str] = as_functions
    streams: bool = True

    @property
    def module(self) -> str:
        return f"contenders.with_{self.distribution.removesuffix('-slim').replace('-', '_')}"

    @property
    def folder(self) -> Path:
        return CACHE / f"{self.name}-{sys.implementation.cache_tag}"

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def version(self) -> str:
        [found] = distributions(
            name=self.distribution, path=[str(path) for path in self.folder.glob("**/site-packages")]
        )
        return found.version

    def install(self, again: bool = False) -> None:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        stamp = self.folder / "requirements.txt"
        wanted = "\n".join(self.requirements)
        if self.distribution == REJOINDER.distribution:
            wanted += (ROOT / "pyproject.toml").read_text(encoding="utf-8")
        if not again and stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
            return
        print(f"Installing {self.name}", file=sys.stderr)
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, self.folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", self.python, *self.requirements]
        subprocess.run([*uv, *install], check=True, cwd=ROOT)
        stamp.write_text(wanted, encoding="utf-8")


BARE = Contender("bare", "aiohttp", ("aiohttp",), as_functions_and_schemas)
REJOINDER = Contender("rejoinder", "rejoinder", ("--editable", "."), as_agent_class)
PEERS = [
    # Without sniffio, httpx tries to import it again and again.
    Contender("agentroute", "agentroute", ("agentroute", "sniffio"), streams=False),
    Contender("agno", "agno", ("agno", "openai[aiohttp]")),
    Contender("openai-agents", "openai-agents", ("openai-agents", "openai[aiohttp]")),
    Contender("pydantic-ai", "pydantic-ai-slim", ("pydantic-ai-slim[openai]", "openai[aiohttp]")),
]
CONTENDERS = {contender.name: contender for contender in (BARE, REJOINDER, *PEERS)}


def compile_bytecode(*folders: Path) -> None:
    """Gives the checkout and `folders` what an installed package has."""
    for folder in (ROOT / "runtime", ROOT / "compiler", ROOT / "templates", BENCHMARKS, *folders):
        compileall.compile_dir(folder, quiet=1)
