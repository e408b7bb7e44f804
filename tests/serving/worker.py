"""The app that real uvicorn workers serve."""

import os
from pathlib import Path

from fastapi import FastAPI

from rejoinder.fastapi import agent_router
from rejoinder.store import RunStore
from serving.desk import Ledger, desk

store = RunStore(os.environ["STORE"], lease_seconds=float(os.environ["LEASE"]))
app = FastAPI()
app.include_router(agent_router(desk(Ledger(Path.cwd())), store=store, approver=lambda: True))
