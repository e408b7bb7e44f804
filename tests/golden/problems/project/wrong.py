from rejoinder import BaseAgent, tool


class Wrong(BaseAgent):
    @tool
    def find(self, query) -> str:
        return ""
