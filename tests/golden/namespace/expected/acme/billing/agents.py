from acme.front import Greeter
from rejoinder import BaseAgent, tool

from acme.billing._agents_types import CashierTypes


class Cashier(CashierTypes, BaseAgent):
    greeter: Greeter

    @tool
    def charge(self, cents: int) -> bool:
        return True
