from rejoinder import BaseAgent


class Fine(BaseAgent):
    pass
