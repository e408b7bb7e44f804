from rejoinder import BaseAgent
from rejoinder.messages import AssistantMessage
from rejoinder.testing import ScriptedModel


class Counter(BaseAgent[int]):
    max_output_retries = 0


def test_a_draft_is_asked_for_again_only_if_it_does_not_fit():
    for draft, model_calls in (("There are three.", 2), ("3", 1)):
        model = ScriptedModel([AssistantMessage(draft, stop="draft"), "3"])
        response = Counter(model=model).run_sync("Count.")
        assert (response.final_output, response.usage.model_calls) == (3, model_calls)
