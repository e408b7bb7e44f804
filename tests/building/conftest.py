import contextlib

import pytest

from rejoinder.cli import main


@pytest.fixture
def build(tmp_path, capsys):
    """Runs `rejoinder build` in the test's folder. Gives the exit code and all that it printed."""

    def run(*arguments):
        with contextlib.chdir(tmp_path):
            code = main(["build", *arguments])
        return code, "".join(capsys.readouterr())

    return run
