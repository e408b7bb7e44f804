"""Apps on SQLModel and on Django build, export, and run an agent that reads and writes their database."""

import json
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing

import pytest

from building.projects import python, rejoinder, write, write_all

EXPORTS = """[tool.rejoinder]
exports = [{ target = "shop.agents:Desk", format = "typescript", output = "desk.ts" }]
"""
SCRIPT = """
    from rejoinder.testing import ScriptedModel, call

    from shop.agents import Desk

    steps = [[call("place", item="kettle"), call("place", item="mug")], [call("orders")], "Two orders."]
    desk = Desk(model=ScriptedModel(steps)%s)
"""
SQLMODEL = {
    "pyproject.toml": EXPORTS,
    "shop/__init__.py": "",
    "shop/db.py": """
        from sqlmodel import Field, SQLModel, create_engine

        class Order(SQLModel, table=True):
            __tablename__ = "shop_order"
            id: int | None = Field(default=None, primary_key=True)
            item: str

        engine = create_engine("sqlite:///shop.db")
    """,
    "shop/agents.py": """
        from sqlmodel import Session, select

        from rejoinder import BaseAgent, tool
        from shop.db import Order

        class Desk(BaseAgent):
            db: Session

            @tool
            def place(self, item: str) -> Order:
                order = Order(item=item)
                self.db.add(order)
                self.db.commit()
                return order

            @tool
            def orders(self) -> list[Order]:
                return self.db.exec(select(Order)).all()
    """,
    "script.py": "\n    from sqlmodel import Session\n    from shop.db import engine"
    + SCRIPT % ", db=Session(engine)",
    "main.py": """
        from script import desk
        from shop._agents_types import DeskResponse
        from shop.db import Order, engine

        Order.metadata.create_all(engine)
        response = desk.run_sync("Order a kettle and a mug")
        assert isinstance(response, DeskResponse), response
        print(response.model_dump_json())
    """,
}
DJANGO = {
    "pyproject.toml": EXPORTS + 'django-settings = "mysite.settings"\n',
    "mysite/__init__.py": "",
    "mysite/settings.py": """
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
    """,
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models

        class Order(models.Model):
            item = models.TextField()
    """,
    "shop/agents.py": """
        from pydantic import BaseModel

        from rejoinder import BaseAgent, tool

        from .models import Order

        class Line(BaseModel):
            id: int
            item: str

        class Desk(BaseAgent):
            @tool
            def place(self, item: str) -> Line:
                return Line(id=Order.objects.create(item=item).id, item=item)

            @tool
            def orders(self) -> list[Line]:
                return Order.objects.values("id", "item")
    """,
    "script.py": SCRIPT % "",
    "setup_site.py": """
        import os

        import django
        from django.core.management import call_command

        os.environ["DJANGO_SETTINGS_MODULE"] = "mysite.settings"
        django.setup()
        call_command("migrate", run_syncdb=True, verbosity=0)
    """,
    "main.py": """
        import setup_site
        from django.db import transaction

        from script import desk
        from shop._agents_types import DeskResponse

        with transaction.atomic():
            desk.run_sync("This one is rolled back")
            transaction.set_rollback(True)
        response = desk.run_sync("Order a kettle and a mug")
        assert isinstance(response, DeskResponse), response
        print(response.model_dump_json())
    """,
}
ORDERS = [{"id": 1, "item": "kettle"}, {"id": 2, "item": "mug"}]


def printed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_ordered(folder, response):
    assert [each["output"] for each in json.loads(response)["tool_responses"]] == [*ORDERS, ORDERS]
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        assert db.execute("select id, item from shop_order").fetchall() == [(1, "kettle"), (2, "mug")]


@pytest.mark.parametrize("files", [SQLMODEL, DJANGO], ids=["sqlmodel", "django"])
def test_builds_exports_and_runs(tmp_path, files):
    write_all(tmp_path, files)
    assert "wrote shop/_agents_types.pyi" in printed(rejoinder(tmp_path, "build"))
    exported = printed(rejoinder(tmp_path, "export", "shop.agents:Desk", "--format", "typescript"))
    assert "DeskPlaceCall" in exported
    assert (tmp_path / "desk.ts").read_text("utf-8") == exported
    assert_ordered(tmp_path, printed(python(tmp_path, "main.py")))


def test_two_apps_may_have_modules_and_tables_of_one_name(tmp_path):
    for app in ("east", "west"):
        write_all(tmp_path / app, {name: text for name, text in SQLMODEL.items() if name.startswith("shop/")})
    built = printed(rejoinder(tmp_path, "build"))
    assert "east/shop/_agents_types.pyi" in built and "west/shop/_agents_types.pyi" in built


def test_django_is_set_up_for_show_diff_and_run(tmp_path):
    write_all(tmp_path, DJANGO)
    assert "place -> Line" in printed(rejoinder(tmp_path / "mysite", "show", "../shop/agents.py:Desk"))
    printed(rejoinder(tmp_path, "export", "shop.agents:Desk", "--format", "json-schema", "-o", "old.json"))
    printed(rejoinder(tmp_path, "diff", "--strict", "old.json", "shop.agents:Desk"))
    printed(python(tmp_path, "setup_site.py"))
    assert_ordered(tmp_path, printed(rejoinder(tmp_path, "run", "script:desk", "Order", "--json")))


def test_django_is_set_up_for_serve(tmp_path):
    write_all(tmp_path, DJANGO)
    printed(python(tmp_path, "setup_site.py"))
    command = [sys.executable, "-m", "rejoinder", "serve", "script:desk", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            url = f"{server.stdout.readline().split()[-1]}/runs"
            request = urllib.request.Request(url, b'{"input": "Order"}', {"Content-Type": "application/json"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                assert_ordered(tmp_path, response.read())
        finally:
            server.terminate()


@pytest.mark.parametrize("command", ["build", "show shop.agents:Desk"])
@pytest.mark.parametrize("environment", ["", "mysite.settings"])
def test_the_diagnostic_names_the_setting(tmp_path, monkeypatch, command, environment):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", environment)
    write_all(tmp_path, DJANGO | {"pyproject.toml": ""})
    done = rejoinder(tmp_path, *command.split())
    assert done.returncode == 2
    assert "models.py:3: error[django-not-set-up]" in done.stderr and "django-settings" in done.stderr


def test_settings_that_do_not_import_are_reported(tmp_path):
    write_all(tmp_path, DJANGO)
    write(tmp_path / "mysite/settings.py", "import os\nKEY = os.environ['SHOP_KEY']\n")
    done = rejoinder(tmp_path, "build")
    assert (done.returncode, done.stderr.count("error[")) == (2, 1)
    assert "mysite/settings.py:2: error[import-failed]: KeyError: 'SHOP_KEY'" in done.stderr
