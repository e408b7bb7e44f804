import rejoinder

from acme._front_types import GreeterTypes


class Greeter(GreeterTypes, rejoinder.BaseAgent):
    @rejoinder.tool
    def greet(self, name: str) -> str:
        return name
