import subprocess
import sys

import pytest

from rejoinder import providers

MODULES = {"openai_chat", "openai_responses", "anthropic", "gemini"}


@pytest.mark.parametrize(
    ("program", "wanted"),
    [
        ("import rejoinder.providers", set()),
        ("from rejoinder.providers import OpenAIChat", {"openai_chat"}),
        ("from rejoinder.providers import OpenAIResponses", {"openai_responses"}),
        (
            "from rejoinder.providers import resolve; resolve('bedrock:anthropic.claude-opus-5')",
            {"anthropic"},
        ),
        ("from rejoinder.providers import resolve; resolve('gemini:m')", {"gemini"}),
        ("from rejoinder.providers import *", MODULES),
    ],
)
def test_a_program_loads_only_the_codec_that_it_uses(program, wanted):
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, encoding="utf-8").split()
    assert {name for name in MODULES if f"rejoinder.providers.{name}" in loaded} == wanted


def test_the_codecs_are_listed_and_other_names_are_refused():
    assert set(providers.__all__) <= set(dir(providers))
    assert not hasattr(providers, "OpenAI")
