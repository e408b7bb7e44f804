from rejoinder import BaseAgent


class Lost(BaseAgent):
    pass


raise RuntimeError("no database")
