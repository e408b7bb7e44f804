import pytest

from rejoinder import BaseAgent, Blocked, Retry, ToolError, Workflow, hook, link, tool
from rejoinder.model import ModelError
from rejoinder.testing import ScriptedModel, call
from scripts import collect


def strict(*steps):
    return ScriptedModel(steps, strict=True)


class Clerk(BaseAgent):
    @tool
    def count(self, sku: str) -> int:
        if not sku:
            raise ToolError("Which?")
        return 3

    @tool(when=lambda self: False)
    def closed(self) -> None: ...

    @tool(needs_approval=True)
    def pay(self) -> None: ...

    @hook.output
    def polite(self, output: str) -> None:
        if output == "rude":
            raise Retry("Be polite.")


class Office(BaseAgent):
    clerk: Clerk

    @tool
    def ask_from_a_thread(self) -> str:
        return self.clerk.run_sync("go").status

    @tool
    async def ask_a_stranger(self) -> str:
        return (await Clerk(model=self.clerk.model).run("go")).status


class Flow(Workflow):
    clerk: Clerk

    async def flow(self, input):
        return (await self.clerk.run(input)).status


FAULTS = {
    "step 1 was not used: 'more'": ["done", "more"],
    "step 0 called `cuont`. There is no such tool": [[call("cuont")], "done"],
    "step 0 called `count`. The arguments are invalid": [[call("count", name="a")], "done"],
    "step 0 called `closed`. The tool is not available": [[call("closed")], "done"],
    "the script has 1 steps": [[call("count", sku="a")]],
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("where", ["top", "link", "ask_from_a_thread", "ask_a_stranger", "flow"])
def test_a_fault_reaches_the_test_from_any_depth(where, fault):
    def agent(is_strict):
        clerk = Clerk(model=ScriptedModel(FAULTS[fault], strict=is_strict))
        first = call("clerk", prompt="go") if where == "link" else call(where)
        office = Office(model=ScriptedModel([[first], "done"]), clerk=clerk)
        return {"top": clerk, "flow": Flow(clerk=clerk)}.get(where, office)

    agent(False).run_sync("go")
    with pytest.raises(AssertionError, match=f"Clerk: {fault}"):
        agent(True).run_sync("go")


@pytest.mark.parametrize("where", ["clerk", "ask_from_a_thread", "ask_a_stranger"])
def test_a_script_that_is_used_up_passes(where):
    clerk = Clerk(model=strict([call("count", sku="")], "rude", "done"))
    first = call("clerk", prompt="go") if where == "clerk" else call(where)
    assert Office(model=strict([first], "done"), clerk=clerk).run_sync("go").status == "completed"


async def test_a_stream_raises_as_it_is_left():
    with pytest.raises(AssertionError, match="not used"):
        await collect(Clerk(model=strict("done", "more")).stream("go"))


def test_a_link_or_a_fallback_that_never_ran_left_its_script_unused():
    with pytest.raises(AssertionError, match="Clerk: step 0 was not used"):
        Office(model=strict("done"), clerk=Clerk(model=strict("unused"))).run_sync("go")
    with pytest.raises(AssertionError, match="step 0 was not used: 'spare'"):
        Clerk(model=[strict("done"), strict("spare")]).run_sync("go")
    assert Office(model=strict("done"), clerk=Clerk()).run_sync("go").status == "completed"


def test_a_scripted_failure_is_a_step_that_was_used():
    class Guarded(BaseAgent):
        @hook.model
        async def refuse(self, request, proceed):
            await proceed(request)
            raise Blocked("No.")

    busy = ModelError("overloaded", "Busy.")
    assert Clerk(model=strict(busy)).run_sync("go").failure.kind == "overloaded"
    assert Clerk(model=[strict(busy), strict("done")]).run_sync("go").final_output == "done"
    assert Guarded(model=strict("done")).run_sync("go").failure.kind == "blocked"
    with pytest.raises(AssertionError, match="step 1 was not used"):
        Clerk(model=strict(busy, "done")).run_sync("go")


@pytest.mark.parametrize("extra", [[], ["more"]])
def test_a_pause_is_judged_when_the_run_ends_even_on_new_models(extra):
    def office():
        clerk = Clerk(model=strict([call("pay")], "paid", *extra))
        return Office(model=strict([call("clerk", prompt="go")], "done"), clerk=clerk)

    paused = Office.restore(office().run_sync("go").checkpoint())
    if extra:
        with pytest.raises(AssertionError, match="Clerk: step 2 was not used"):
            office().resume_sync(paused, paused.pending[0].approve())
    else:
        assert office().resume_sync(paused, paused.pending[0].deny()).final_output == "done"


def test_a_refusal_is_not_hidden_by_a_pause_or_a_handoff():
    class Triage(BaseAgent):
        clerk: Clerk = link(handoff=True)

    with pytest.raises(AssertionError, match="cuont"):
        Clerk(model=strict([call("cuont"), call("pay")], "done")).run_sync("go")
    with pytest.raises(AssertionError, match="Triage: step 1 was not used"):
        Triage(model=strict([call("clerk")], "more"), clerk=Clerk(model=strict("done"))).run_sync("go")


def test_a_function_answers_each_run_by_its_request():
    clerk = Clerk(model=strict(lambda request: request.messages[-1].parts[0].upper()))
    assert [clerk.run_sync(each).final_output for each in "ab"] == ["A", "B"]
