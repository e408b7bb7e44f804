from toolkit import Researcher

from ._team_types import HistorianTypes


class Historian(HistorianTypes, Researcher):
    instructions = "Stick to the sources."
