from toolkit import Researcher


class Historian(Researcher):
    instructions = "Stick to the sources."
