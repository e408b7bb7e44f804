import pytest

from rejoinder import BaseAgent, Media, ResumeError, tool
from rejoinder.messages import TokenUsage
from rejoinder.model import ModelError
from rejoinder.testing import ScriptedModel, call
from scripts import calling, collect, reply

BUSY = ModelError("rate_limit", "Wait.")


class Chat(BaseAgent):
    @tool
    def ping(self) -> str:
        return "pong"


def test_a_conversation_starts_from_messages_or_dictionaries():
    question = ["What?", Media.image(b"\x89", "image/png"), Media.pdf(b"%PDF")]
    first = Chat(model=calling(call("ping"))).run_sync(question)
    for history in (first.messages, first.openai_messages):
        second = Chat(model=ScriptedModel(["again"])).run_sync("More", history=history)
        assert second.openai_messages[:4] == first.openai_messages
        assert (second.messages[0], second.messages[2]) == (first.messages[0], first.messages[2])
        assert (len(second.new_messages), Chat.restore(second.checkpoint()).messages) == (2, second.messages)


def test_a_history_that_was_cut_anywhere_is_made_valid():
    whole = Chat(model=calling(call("ping"), call("ping"))).run_sync("go").openai_messages
    for start in range(5):
        for end in range(start, 6):
            sent = Chat(model=ScriptedModel(["ok"])).run_sync("More", history=whole[start:end]).messages
            asked = [each.id for message in sent if message.role == "assistant" for each in message.calls]
            assert (sent[0].role, asked) == ("user", [each.call_id for each in sent if each.role == "tool"])


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"role": "system", "content": "Be brief"}, "instructions"),
        ({"content": "x"}, "no 'role'"),
        ("x", "not a str"),
    ],
)
def test_a_wrong_history_is_named(message, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Chat(model=calling()).run_sync("go", history=[message])


def test_going_on_after_a_failure_repeats_nothing():
    failed = Chat(model=ScriptedModel([[call("ping")], BUSY])).run_sync("go")
    agent = Chat(model=ScriptedModel(["done"]))
    response = agent.run_sync(None, previous=Chat.restore(failed.checkpoint()))
    assert [message.role for message in response.messages] == ["user", "assistant", "tool", "assistant"]
    assert Chat.restore(response.checkpoint()) == response
    with pytest.raises(ResumeError, match="nothing left"):
        agent.run_sync(None, previous=response)
    with pytest.raises(TypeError, match="takes text"):
        agent.run_sync(None)


def test_the_next_model_is_tried_when_one_cannot_answer():
    paid = ModelError("provider_error", "Broken.")
    paid.billed = reply(usage=TokenUsage(1, 1))
    models = [ScriptedModel([BUSY, BUSY]), ScriptedModel([paid, "second"], "b"), calling(call("ping"))]
    response = Chat(model=models).run_sync("go")
    assert (response.final_output, response.model, response.usage.total_tokens) == ("second", "b", 32)
    assert Chat(model=models[:1] * 2).run_sync("go").failure.kind == "rate_limit"


async def test_but_not_once_its_text_was_streamed():
    class Stutter:
        async def complete(self, request):
            await request.on_delta("text", "Hel")
            raise ModelError("stream_error", "Cut.")

    _, failed = await collect(Chat(model=[Stutter(), ScriptedModel(["Hello"])]).stream("go"))
    assert failed.failure.kind == "stream_error"
