import json
import re
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from rejoinder import BaseAgent, CheckpointError, tool
from rejoinder.testing import ScriptedModel, call
from scripts import calling

# Written by the release that introduced each format version. Never regenerate them.
SAMPLES = Path(__file__).parent / "checkpoints"


class Claim(BaseModel):
    order_id: UUID
    amount: Decimal


class Billing(BaseAgent[Claim, Claim]):
    @tool(needs_approval=True)
    def refund(self, amount: Decimal) -> bytes:
        return b"\x89\xff"


class Support(BaseAgent):
    billing: Billing

    @tool
    def log_in(self, password: SecretStr) -> int:
        return 1

    @tool(private=True)
    def note(self, text: str) -> str:
        return text


CLAIM = Claim(order_id=UUID(int=1), amount=Decimal("4.50"))


def sample(name):
    return (SAMPLES / "v1" / f"{name}.json").read_bytes()


@pytest.mark.parametrize("status", ["completed", "paused", "failed", "cancelled"])
def test_version_1_opens_whole(status):
    outcome = Support.restore(sample(status))
    assert outcome.status == status
    assert outcome.model_dump(mode="json") == json.loads(sample(f"{status}.public"))
    assert outcome.calls("log_in")[0].password.get_secret_value() == "open sesame"
    assert outcome.calls("note")[0].output == "private"
    assert outcome.messages[0].parts[1].data == b"\x89\xff"
    assert (outcome.thinking, outcome.messages[1].native) == ("Hmm", {"signature": "abc"})


def test_a_version_1_pause_resumes():
    paused = Support.restore(sample("paused"))
    agent = Support(
        model=ScriptedModel([None, None, "done"]), billing=Billing(model=ScriptedModel([None, CLAIM]))
    )
    [linked] = agent.resume_sync(paused, paused.pending[0].approve()).agent_responses
    assert (linked.tool_responses[0].amount, linked.final_output) == (CLAIM.amount, CLAIM)


def test_a_checkpoint_as_an_editor_saves_it():
    saved = json.dumps(json.loads(sample("paused")), indent=2, sort_keys=True).replace("\n", "\r\n")
    for text in (saved.encode("utf-8-sig"), "\ufeff" + saved):
        assert Support.restore(text) == Support.restore(sample("paused"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (sample("paused")[:-9], "damaged: it is not JSON"),
        (b"\xff", "damaged: it is not JSON"),
        (sample("paused.public"), "not a checkpoint"),
        (sample("paused").replace(b'"version":1', b'"version":2'), "format version 2"),
        (sample("paused").replace(b'"agent":"Support"', b'"agent":"Sales"'), "of 'Sales', not of Support"),
        (sample("paused").replace(b'"status":"paused"', b'"status":"completed"'), "contradicts"),
        (sample("paused").replace(b'"needs_approval"', b'"approved"'), r"damaged: \$\.run\.calls\[2\]"),
    ],
    ids=range(7),
)
def test_unusable_checkpoints(text, message):
    with pytest.raises(CheckpointError, match=message):
        Support.restore(text)


def shop(function, **options):
    return type("Shop", (BaseAgent,), {function.__name__: tool(**options)(function)})


def test_a_changed_agent():
    def pay(self, amount: int, note: str) -> int: ...

    model = calling(call("pay", amount=5, note="x"))
    checkpoint = shop(pay, needs_approval=True)(model=model).run_sync("go").checkpoint()

    def pay(self, amount: float, note: str, currency: str = "EUR") -> str:
        return f"{amount} {currency}"

    wider = shop(pay, needs_approval=True)
    paused = wider.restore(checkpoint)
    assert (
        wider(model=model).resume_sync(paused, paused.pending[0].approve()).tool_responses[0].output
        == "5.0 EUR"
    )

    def pay(self, amount: UUID, memo: str) -> int: ...

    with pytest.raises(CheckpointError) as caught:
        shop(pay, needs_approval=True).restore(checkpoint)
    assert [line[:44] for line in str(caught.value).splitlines()] == [
        "the checkpoint no longer fits Shop:",
        "- Shop.pay has no parameter `note` any more",
        "- parameter `amount` of Shop.pay: $: UUID in",
        "- parameter `memo` of Shop.pay is new and ha",
    ]
    with pytest.raises(CheckpointError, match="no tool `pay`"):
        type("Shop", (BaseAgent,), {}).restore(checkpoint)


def test_a_waiting_secret_stays_masked_when_its_type_becomes_text():
    def pay(self, card: SecretStr) -> int: ...

    model = calling(call("pay", card="MARKER"))
    checkpoint = shop(pay, needs_approval=True)(model=model).run_sync("go").checkpoint()

    def pay(self, card: str) -> int: ...

    plain = shop(pay, needs_approval=True)
    paused = plain.restore(checkpoint)
    response = plain(model=model).resume_sync(paused, paused.pending[0].approve())
    assert [each.kind for each in response.failed_calls] == ["not_run"]
    assert "MARKER" not in paused.model_dump_json() + response.model_dump_json()


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [('"name":"log_in"', '"name":"billing"'), (r'"duration_ms":[\d.e-]+', '"duration_ms":"NaN"')],
)
def test_damage_that_is_well_formed_is_refused(pattern, damage):
    saved = Support.restore(sample("completed")).checkpoint()
    with pytest.raises(CheckpointError):
        Support.restore(re.sub(pattern, damage, saved))


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


JUNK = [
    None,
    -1,
    0,
    10**30,
    1.5,
    True,
    "",
    "done",
    "paused",
    "linked",
    "needs_result",
    "billing",
    [],
    {},
    [{}],
]


@settings(max_examples=800)
@given(st.sampled_from(["paused", "completed", "failed"]), st.booleans(), st.data())
def test_damage_gives_only_the_documented_error(status, is_saved_again, data):
    document = json.loads(Support.restore(sample(status)).checkpoint() if is_saved_again else sample(status))
    every = list(places(document))
    parent, key = every[data.draw(st.integers(0, len(every) - 1))]
    if data.draw(st.booleans()):
        parent[key] = data.draw(st.sampled_from(JUNK))
    else:
        del parent[key]
    try:
        outcome = Support.restore(json.dumps(document))
    except CheckpointError:
        return
    assert type(outcome).model_validate_json(outcome.model_dump_json()).status == outcome.status
