"""Serves an agent from FastAPI: `app.include_router(agent_router(agent))`."""

try:
    from .router import agent_router
except ModuleNotFoundError as error:
    error.add_note("Serving an agent needs an extra: install rejoinder again, with `[fastapi]`.")
    raise

__all__ = ["agent_router"]
