import itertools
import json
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, model_validator

from rejoinder import BaseAgent, ResumeError, tool
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, told


class Desk(BaseAgent):
    effects: list = []

    @tool
    def send_mail(self) -> None:
        self.effects.append("mail")

    @tool(needs_approval=True)
    def refund(self, amount: int) -> int:
        self.effects.append(amount)
        return amount

    @tool(external=True)
    def locate(self, who: str) -> UUID: ...

    @tool(external=True, needs_approval=True)
    def sign(self) -> str: ...


async def test_partial_decisions():
    desk = Desk(model=calling(call("send_mail"), call("refund", amount=5), call("refund", amount=500)))
    paused = await desk.run("go")
    assert type(paused) is Desk.Paused
    assert [(c.amount, c.waiting_for, c.link_path) for c in paused.pending] == [
        (n, "approval", []) for n in (5, 500)
    ]
    assert_round_trips(paused)
    before = paused.checkpoint()

    again = await desk.resume(paused, [paused.pending[0].approve()])
    assert (desk.effects, [c.amount for c in again.pending]) == (["mail", 5], [500])
    assert paused.checkpoint() == before

    response = await desk.resume(again, again.pending[0].deny("Too much"))
    assert (desk.effects, response.run_id) == (["mail", 5], paused.run_id)
    assert told(response) == ["null", "5", "The call was denied: Too much"]
    assert [(failed.kind, failed.message) for failed in response.failed_calls] == [
        ("denied", told(response)[2])
    ]


async def test_refused_decisions_leave_the_pause_usable():
    desk = Desk(model=calling(call("refund", amount=5), call("locate", who="x")))
    paused, other = await desk.run("go"), await desk.run("go")
    refund, locate = paused.pending
    for decisions, message in [
        ([other.pending[0].approve()], "another run"),
        ([refund.approve(), refund.deny()], "used before"),
        ([refund.resolve(5)], "waits for approval"),
        ([locate.approve()], "waits for a result"),
        ([refund.approve(), locate.resolve("nowhere")], r"does not fit Desk\.locate"),
    ]:
        with pytest.raises(ResumeError, match=message):
            await desk.resume(paused, decisions)
    with pytest.raises(ResumeError, match=r"agent\.resume"):
        await desk.run("next", previous=paused)
    public = Desk.Paused.model_validate(paused.model_dump())
    with pytest.raises(ResumeError, match="restore"):
        await desk.resume(public, [refund.approve()])
    assert desk.effects == []

    place = uuid4()
    again = await desk.resume(paused, [refund.approve()])
    with pytest.raises(ResumeError, match="already resumed"):
        await desk.resume(paused, [refund.approve()])
    with pytest.raises(ResumeError, match="used before"):
        await desk.resume(again, [refund.approve()])
    response = await desk.resume(again, [locate.resolve(str(place))])
    assert ([record.output for record in response.tool_responses], desk.effects) == ([5, place], [5])


async def test_an_external_tool_that_also_needs_approval():
    desk = Desk(model=calling(call("sign")))
    paused = await desk.run("go")
    paused = await desk.resume(paused, paused.pending[0].approve())
    assert paused.pending[0].waiting_for == "result"
    assert told(await desk.resume(paused, paused.pending[0].resolve("signed"))) == ["signed"]


async def over_limit(self, amount):
    return amount > self.limit


@pytest.mark.parametrize(
    ("predicate", "waiting"),
    [
        (lambda amount: amount > 100, [500]),
        (lambda note, amount: amount > 100, [500]),
        (lambda **arguments: arguments["amount"] > 100, [500]),
        (lambda call: call.amount > 100, [500]),
        (over_limit, [500]),
        (lambda amount: 1 / 0, [5, 500]),
    ],
)
def test_approval_predicates(predicate, waiting):
    class Till(BaseAgent):
        limit: int = 100

        @tool(needs_approval=predicate)
        def refund(self, amount: int, note: str = "") -> int:
            return amount

    paused = Till(model=calling(call("refund", amount="5"), call("refund", amount=500))).run_sync("go")
    assert [each.amount for each in paused.pending] == waiting


class Line(BaseModel):
    id: UUID = Field(default_factory=uuid4)


def test_what_runs_is_what_was_shown():
    class Till(BaseAgent):
        @tool(needs_approval=True)
        def pay(
            self,
            doubled: Annotated[int, AfterValidator(lambda n: n * 2)],
            lines: list[Line],
            key: UUID = Field(default_factory=uuid4),
        ) -> tuple[int, list[Line], UUID]:
            return doubled, lines, key

    till = Till(model=calling(call("pay", doubled=2, lines=[{}])))
    first = till.run_sync("go")
    [shown] = first.pending
    expected = (4, list(shown.lines), shown.key)
    shown.lines.append(Line())
    for paused in (Till.restore(first.checkpoint()), first):
        assert till.resume_sync(paused, shown.approve()).tool_responses[0].output == expected


def test_approval_is_asked_again_if_the_arguments_would_differ():
    rate = itertools.chain([2], itertools.repeat(3))

    class Till(BaseAgent):
        @tool(needs_approval=True)
        def pay(self, amount: Annotated[int, AfterValidator(lambda n: n * next(rate))]) -> int:
            return amount

    till = Till(model=calling(call("pay", amount=10)))
    paused = till.run_sync("go")
    stale = paused.pending[0].approve()
    again = till.resume_sync(paused, stale)
    assert (paused.pending[0].amount, again.pending[0].amount, again.tool_responses) == (20, 30, [])
    with pytest.raises(ResumeError, match="used before"):
        till.resume_sync(again, stale)
    assert till.resume_sync(again, again.pending[0].approve()).tool_responses[0].output == 30


def test_a_linked_pause_resumes_only_through_the_top():
    class Front(BaseAgent):
        desk: Desk | None

    desk = Desk(model=calling(call("refund", amount=5)))
    model = ScriptedModel([[call("desk", prompt="go")], "done"])
    paused = Front(model=model, desk=desk).run_sync("go")
    inner = paused.unfinished_agents[0].outcome
    with pytest.raises(ResumeError, match="top agent"):
        desk.resume_sync(inner, inner.pending[0].approve())
    with pytest.raises(ResumeError, match="belongs to Front"):
        desk.resume_sync(paused, paused.pending[0].approve())
    with pytest.raises(ResumeError, match="link `desk`"):
        Front(model=model).resume_sync(paused, paused.pending[0].approve())
    assert desk.effects == []


TWO_LINKS_DOWN = """
    import sys
    from pathlib import Path
    from rejoinder import BaseAgent, tool
    from rejoinder.testing import ScriptedModel, call

    class Noting(BaseAgent):
        @tool
        def note(self, text: str) -> None:
            with open("effects", "a", encoding="utf-8") as file:
                print(text, file=file)

    class Bank(Noting):
        @tool(needs_approval=True)
        def pay(self, amount: int) -> None:
            self.note(f"paid {amount}")

    class Billing(Noting):
        bank: Bank

    class Support(Noting):
        billing: Billing

    def script(name, next_call):
        last = call("note", text=f"{name} after")
        return ScriptedModel([[call("note", text=name), next_call], [last], "done"])

    bank = Bank(model=script("bank", call("pay", amount=5)))
    billing = Billing(model=script("billing", call("bank", prompt="go")), bank=bank)
    agent = Support(model=script("support", call("billing", prompt="go")), billing=billing)
    if sys.argv[1] == "pause":
        outcome = agent.run_sync("go")
        Path("checkpoint").write_text(outcome.checkpoint(), encoding="utf-8")
    else:
        paused = Support.restore(Path("checkpoint").read_bytes())
        outcome = agent.resume_sync(paused, [waiting.approve() for waiting in paused.pending])
    print(outcome.model_dump_json())
"""


def test_a_pause_two_links_down_is_approved_in_another_process(tmp_path):
    def process(step):
        command = [sys.executable, "-W", "error", "-c", textwrap.dedent(TWO_LINKS_DOWN), step]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    paused, response = process("pause"), process("resume")
    assert [(c["tool_ref"], c["link_path"]) for c in paused["pending"]] == [("Bank.pay", ["billing", "bank"])]
    assert (response["status"], response["run_id"]) == ("completed", paused["run_id"])
    assert response["usage"]["model_calls"] == 9
    effects = Path(tmp_path, "effects").read_text(encoding="utf-8").splitlines()
    assert sorted(effects[:3]) == ["bank", "billing", "support"]
    assert effects[3:] == ["paid 5", "bank after", "billing after", "support after"]


def test_marking_a_function_again_leaves_the_first_gate_in_place():
    class Trusted(Desk):
        refund = tool(Desk.refund)

    class Branch(Desk): ...

    model = calling(call("refund", amount=5))
    assert [cls(model=model).run_sync("go").status for cls in (Trusted, Branch)] == ["completed", "paused"]


def test_values_derived_from_generated_defaults_can_be_approved():
    class Ticket(Line):
        label: str = ""

        @model_validator(mode="after")
        def derive(self):
            self.label = f"ticket {self.id}"
            return self

    class Till(BaseAgent):
        @tool(needs_approval=True)
        def open(self, ticket: Ticket) -> Ticket:
            return ticket

    till = Till(model=calling(call("open", ticket={})))
    paused = Till.restore(till.run_sync("go").checkpoint())
    [shown] = paused.pending
    assert till.resume_sync(paused, shown.approve()).tool_responses[0].output == shown.ticket


def test_a_value_that_a_validator_generates_is_approved_as_shown():
    class Till(BaseAgent):
        @tool(needs_approval=True)
        def pay(self, key: Annotated[str, AfterValidator(lambda start: start + uuid4().hex)]) -> str:
            return key

    till = Till(model=calling(call("pay", key="k")))
    paused = till.run_sync("go")
    [shown] = paused.pending
    assert till.resume_sync(paused, shown.approve()).tool_responses[0].output == shown.key
