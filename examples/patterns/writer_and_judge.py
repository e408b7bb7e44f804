"""A writer and a judge in a loop, until the judge is content or the rounds run out."""

from _writer_and_judge_types import JudgeTypes, SloganTypes, WriterTypes
from pydantic import BaseModel

from rejoinder import BaseAgent, Workflow
from rejoinder.model import ModelRequest
from rejoinder.testing import ScriptedModel


class Verdict(BaseModel):
    passed: bool
    advice: str


class Writer(WriterTypes, BaseAgent):
    instructions = "Write one short slogan."


class Judge(JudgeTypes, BaseAgent[Verdict]):
    instructions = "Pass a slogan of five words or fewer. Otherwise give one line of advice."


class Slogan(SloganTypes, Workflow):
    writer: Writer
    judge: Judge
    rounds: int = 3

    async def flow(self, input: str) -> str:
        draft = await self.writer(input)
        for _ in range(self.rounds - 1):
            verdict = (await self.judge(draft.final_output)).final_output
            if verdict.passed:
                break
            draft = await self.writer(verdict.advice, previous=draft)
        return draft.final_output


def write(request: ModelRequest) -> str:
    return "A kettle that boils before you find a cup." if len(request.messages) == 1 else "Tea, sooner."


def judge(request: ModelRequest) -> Verdict:
    passed = "Tea, sooner." in str(request.messages[-1])
    return Verdict(passed=passed, advice="" if passed else "Make it shorter.")


async def main() -> None:
    slogan = Slogan(writer=Writer(model=ScriptedModel([write])), judge=Judge(model=ScriptedModel([judge])))
    response = await slogan("A fast kettle")
    for linked in response.agent_responses:
        print(f"{linked.link}: {linked.final_output}")
