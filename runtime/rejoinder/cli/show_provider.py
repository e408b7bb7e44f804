"""`rejoinder show TARGET --provider NAME`: what a provider is sent, what was relaxed, and why."""

import json

from rejoinder_compiler.emit.lowering import Lowered
from rejoinder_compiler.ir.offer import Offer

from ..providers import http_model
from ..providers.offers import EncodedOffer
from ..providers.servers import server_named
from .errors import UsageError


def show_for_provider(offer: Offer, provider: str) -> int:
    """`provider` is a provider's name or a whole model string. Nothing is sent, and no key is needed."""
    prefix, _, name = provider.partition(":")
    try:
        server_named(prefix)
    except ValueError as error:
        raise UsageError(str(error)) from None
    model = http_model(prefix, name.strip() or "model")
    server = model.server
    encoded = EncodedOffer(model, offer, server)
    lowered = encoded.lowered
    strict = sum(tool.strict for tool in lowered.tools)
    if server.profile.strict:
        print(f"{server.label}: {strict} of {len(lowered.tools)} tools are strict.")
    else:
        print(f"{server.label}: tools are sent with no strict mode.")
    print("Every rule is checked locally, whatever is sent.")
    for tool in lowered.tools:
        _explain("tool", tool)
    if lowered.output:
        _explain("output", lowered.output)
        if encoded.native_output is None or server.output == "json_and_prompt":
            print("  the schema is sent in the instructions, and the provider does not enforce it")
        if encoded.native_output and lowered.tools and not model.takes_schema_with_tools(server):
            print("  it cannot go with tools, so an answer in prose is asked for again, without them")
    if lowered.tools:
        print(f"\nTools as sent:\n{json.dumps(model.tools(lowered), indent=2)}")
    if lowered.output:
        print(f"\nOutput schema as sent:\n{json.dumps(lowered.output.schema, indent=2)}")
    return 0


def _explain(kind: str, lowered: Lowered) -> None:
    title = f"{kind} {lowered.name}"
    if lowered.wire_name != lowered.name:
        title += f", sent as {lowered.wire_name}"
    if lowered.strict:
        title += ": strict"
    elif lowered.relaxed_because:
        title += f": relaxed, because {lowered.relaxed_because}"
    print()
    for line in (title, *(f"  {note}" for note in lowered.notes)):
        # An imported name may hold terminal escapes, or letters that the terminal cannot encode.
        print(line.encode("unicode_escape").decode())
