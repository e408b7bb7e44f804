from pydantic import BaseModel

from rejoinder import BaseAgent, tool


def make():
    class Hidden(BaseModel):
        value: int

    return list[Hidden]


Many = make()


class Local(BaseAgent):
    @tool
    def find(self) -> Many:
        return []
