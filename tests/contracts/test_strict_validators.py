"""ajv, with its default options and no plug-in, compiles what `export` writes."""

import json
import random
import re
from typing import Annotated

from pydantic import Field

from contracts.library_types import Archive
from contracts.making import agent, model, plain
from rejoinder.contracts import diff, export

COMPILE = "for (const schema of require('./input.json')) new Ajv().compile(schema);"


def with_pattern(*patterns):
    fields = {f"f{n}": (str, Field(json_schema_extra={"pattern": each})) for n, each in enumerate(patterns)}
    return agent(find=plain(model(**fields)))


def patterns_in(contract):
    return [field.get("pattern") for field in contract["$defs"]["Order"]["properties"].values()]


def test_formats_and_a_users_own_keywords(node_tools, tmp_path):
    own = Field(json_schema_extra={"x-unit": "cm", "$comment": "Measured."})
    contracts = [json.loads(export(each)) for each in (Archive, agent(find=plain(Annotated[int, own])))]
    done = node_tools.with_ajv(COMPILE, contracts, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    output = contracts[1]["$defs"]["ShopFindCall"]["properties"]["output"]
    assert json.loads(output["$comment"]) == {"x-unit": "cm", "$comment": "Measured."}


def test_only_patterns_that_javascript_refuses_are_moved(node_tools, tmp_path):
    usual = [r"^[A-Z]{2}-\d{3,}$", r"^(?!tmp)[\w.\-]+@[^\s/]+?$", r"^(?:a|b)*\.\bx$", r"^[+-]?\d*[\w-]$"]
    foreign = [r"(?i)a", r"(?P<n>a)", r"a\-b", r"\Aa\Z", r"a{,2}", r"[\w-.]", r"a++", r"a]", r"[[:alpha:]]"]
    rng = random.Random(1)
    pieces = [*"ab-^$.*+?|()[]{},2", r"\d", r"\-", r"\.", r"\b", r"\_", "(?:", "(?=", "{2}"]
    drawn = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(3000)]
    drawn = [each for each in drawn if not re.search(r"\[\[|--|\|\|", each) and compiles(each)]
    contract = json.loads(export(with_pattern(*usual, *foreign, *drawn)))
    assert patterns_in(contract)[: len(usual + foreign)] == usual + [None] * len(foreign)
    kept = [{"type": "string", "pattern": each} for each in patterns_in(contract) if each]
    done = node_tools.with_ajv(COMPILE, [{"anyOf": kept}], tmp_path)
    assert len(kept) > 300 and done.returncode == 0, done.stderr


def compiles(pattern):
    try:
        return re.compile(pattern)
    except re.error:
        return None


def test_diff_sees_what_was_moved():
    report = diff(export(with_pattern("(?i)a")), export(with_pattern("(?i)b")))
    assert [change.rule for change in report.changes] == ["cannot-judge"]
