"""Serves the agent under /api, and the built page: make help-desk"""

import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from agent import Order, Support
from fastapi import Depends, FastAPI, Header
from fastapi.staticfiles import StaticFiles
from offline import OfflineModel

from rejoinder.fastapi import agent_router

MODEL = os.environ.get("MODEL") or OfflineModel()
ORDERS = {
    "customer": {
        7: Order(id=7, item="Gooseneck kettle", total=Decimal("49.90")),
        8: Order(id=8, item="Burr grinder", total=Decimal("129.00")),
    }
}


async def user(x_role: Annotated[Literal["customer", "manager"], Header()]) -> str:
    """Stands in for your own sign-in. It believes the caller, so serve this on loopback only."""
    return x_role


async def is_manager(name: Annotated[str, Depends(user)]) -> bool:
    return name == "manager"


async def get_agent(name: Annotated[str, Depends(user)]) -> Support:
    """`user` is the router's `owner`, so this gets the customer also when a manager resumes the run."""
    return Support(model=MODEL, orders=ORDERS.get(name, {}))


app = FastAPI(title="Help desk")
app.include_router(agent_router(get_agent, owner=user, approver=is_manager), prefix="/api")
app.mount("/", StaticFiles(directory=Path(__file__).with_name("dist"), html=True, check_dir=False))
