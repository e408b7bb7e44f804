"""The help desk without its page, which tests/browser tries."""

import os
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "help_desk" / "demo.py"


def test_the_demo_answers_a_question_and_completes_an_approval(tmp_path):
    command = [sys.executable, "-X", "utf8", DEMO]
    env = os.environ | {"MODEL": ""}
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")
    assert ran.stdout.splitlines() == [
        "Customer: I would like a refund for order 7.",
        "Help desk: Sorry to hear that. What went wrong?",
        "Customer: It arrived cracked",
        "The manager approves $49.90 for order 7.",
        "Help desk: Done: $49.90 is on its way back to you. "
        "I have noted “It arrived cracked” for the warehouse.",
    ], ran.stderr
