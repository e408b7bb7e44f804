"""A stdio MCP server of the 2025 protocol, with sloppy schemas, that lists one tool a page."""

import json
import os
import sys
import time

TOOLS = [
    {"name": "echo", "inputSchema": {"properties": {"text": {"type": ["string", "null"]}}}},
    {"name": "refuse"},
    {"name": os.environ.get("LAST_TOOL", "last"), "inputSchema": {"type": "object"}},
]


def answer(method, params):
    if method == "initialize":
        about = {"name": "paged", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        time.sleep(60 * ("stall" in sys.argv))
        if (cursor := params.get("cursor", 0)) == "":
            if "refuse-empty" in sys.argv:
                return {"error": {"code": -32602, "message": "no such cursor"}}
            cursor = "empty-between" in sys.argv
        page = 0 if "loop" in sys.argv else int(cursor)
        more = {"nextCursor": str(page + 1)} if page + 1 < len(TOOLS) else {}
        if "empty-between" in sys.argv and page == 0:
            more = {"nextCursor": ""}
        if "empty-at-end" in sys.argv:
            more = more or {"nextCursor": ""}
        return {"result": {"tools": [TOOLS[page]], **more}}
    if method == "tools/call" and params["name"] == "echo":
        if params["arguments"].get("text") == "die":
            with open(os.environ["DEATHS"], "a", encoding="utf-8") as deaths:
                deaths.write("x")
            sys.exit()
        return {"result": {"content": [{"type": "text", "text": json.dumps(params["arguments"])}]}}
    return {"error": {"code": -32602 if method == "tools/call" else -32601, "message": "not like that"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
