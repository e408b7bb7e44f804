from acme.front import Greeter
from rejoinder import BaseAgent, tool


class Cashier(BaseAgent):
    greeter: Greeter

    @tool
    def charge(self, cents: int) -> bool:
        return True
