"""What OpenAI's two protocols write in nearly the same way."""

from collections.abc import Callable

from .codec import Setup
from .wire import Json


def tool_choice(setup: Setup, nest: Callable[[str, Json], Json]) -> Json | str | None:
    """`nest` writes an object with a type, which Chat Completions nests and Responses keeps flat."""
    choice = setup.choice
    if choice and choice.name:
        return nest("function", {"name": choice.wire_name})
    if not setup.withheld or (choice and choice.mode == "none"):
        return choice.mode if choice else None
    tools = [nest("function", {"name": name}) for name in setup.allowed]
    return (
        nest("allowed_tools", {"mode": "required" if choice else "auto", "tools": tools}) if tools else "none"
    )


def cache_fields(setup: Setup) -> Json:
    """OpenAI caches the end of each request by itself. From GPT-5.6 that costs extra, and can be declined."""
    if setup.family.maker != "openai" or not setup.cache:
        return {}
    if not setup.family.takes_cache_options:
        return {"prompt_cache_retention": "24h"} if setup.cache == "long" else {}
    options = {"mode": "explicit"} if setup.cache == "off" or setup.is_one_off else {}
    if setup.cache == "long" and setup.server.protocol == "responses":
        options["ttl"] = "12h"
    return {"prompt_cache_options": options} if options else {}


def instructions_content(setup: Setup, instructions: str, part_type: str) -> str | list[Json]:
    """With a breakpoint, where one is needed for runs to share the instructions."""
    part = {"type": part_type, "text": instructions}
    if setup.cache_control:
        return [part | {"cache_control": setup.cache_control}]
    if setup.family.takes_cache_options and setup.cache in ("default", "long"):
        return [part | {"prompt_cache_breakpoint": {"mode": "explicit"}}]
    return instructions
