import rejoinder


class Greeter(rejoinder.BaseAgent):
    @rejoinder.tool
    def greet(self, name: str) -> str:
        return name
