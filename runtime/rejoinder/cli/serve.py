"""`rejoinder serve`: serves an agent to this machine alone."""

import argparse
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rejoinder_compiler.compiled import compiled

from .._declare.agent import BaseAgent
from . import target
from .errors import UsageError

if TYPE_CHECKING:
    from fastapi import FastAPI

HOST = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=f"{target.HELP}; it may also name an instance")
    parser.add_argument("--model", help="PROVIDER:NAME, in place of the agent's own")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
    parser.add_argument("--store", metavar="URL", help="default: sqlite:///rejoinder-runs.db")
    parser.add_argument(
        "--allow-resume", action="store_true", help="let anyone on this machine approve paused calls"
    )


def run(args: argparse.Namespace) -> int:
    try:
        import uvicorn

        agent = target.load_agent(args.target, args.model)
        app = _app(agent, args.store, args.allow_resume)
    except ModuleNotFoundError as error:
        extra = "postgres" if error.name == "psycopg" else "fastapi"
        raise UsageError(f"{error.name} is not installed; install rejoinder's `{extra}` extra") from None
    try:
        listener = socket.create_server((HOST, args.port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on port {args.port} ({error}); choose another with --port") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or events would wait for an ACK
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        print(f"Serving {app.title} at {url}\n  docs:     {url}/docs\n  contract: {url}/openapi.json")
        can_pause = any(tool.can_pause for each in compiled(type(agent)).tree for tool in each.ir.tools)
        if can_pause and not args.allow_resume:
            print("Nobody can approve a paused call. To allow it, pass --allow-resume.")
        print(end="", flush=True)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
    return 0


def _app(agent: BaseAgent[Any, Any], store_url: str | None, allow_resume: bool) -> "FastAPI":
    from fastapi import FastAPI
    from fastapi.responses import RedirectResponse
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    from .._concurrency.threads import run_blocking
    from ..fastapi import agent_router
    from ..store import DEFAULT_URL, RunStore, StoreUnavailable

    try:
        store = RunStore(store_url or DEFAULT_URL)
        run_blocking(store.open())
    except (ValueError, StoreUnavailable) as error:
        raise UsageError(f"{error}; check --store") from None
    declared = compiled(type(agent)).ir
    app = FastAPI(title=declared.name, description=declared.description)
    # A web page could otherwise reach this port, by pointing its own host name at 127.0.0.1.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    app.include_router(agent_router(agent, store=store, approver=(lambda: True) if allow_resume else None))
    app.add_api_route("/", lambda: RedirectResponse("/docs"), include_in_schema=False)
    return app
