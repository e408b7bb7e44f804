import sys

from rejoinder import BaseAgent


def linking(name, targets):
    namespace = {"__annotations__": {f"to_{n}": each for n, each in enumerate(targets)}}
    return type(name, (BaseAgent,), namespace)


def test_a_long_chain_of_links():
    limit, agent = sys.getrecursionlimit(), linking("Agent0", [])
    for number in range(1, 201):
        agent = linking(f"Agent{number}", [agent])
    assert "Agent1To0Link" in agent.Response.model_json_schema()["$defs"]
    assert sys.getrecursionlimit() == limit


def test_agents_that_all_link_to_each_other():
    fields = "".join(f"    to_{n}: 'Agent{n} | None' = None\n" for n in range(12))
    names = {"BaseAgent": BaseAgent, "__name__": __name__}
    exec("".join(f"class Agent{n}(BaseAgent):\n{fields}" for n in range(12)), names)
    assert "Agent11To7Link" in names["Agent0"].Response.model_json_schema()["$defs"]
