"""A small MCP server over stdio, with no dependencies. It stands in for any server that you already use."""

import json
import sys

METRES = {"mm": 0.001, "cm": 0.01, "m": 1, "km": 1000, "in": 0.0254, "ft": 0.3048, "mi": 1609.344}
UNIT = {"type": "string", "enum": list(METRES)}
TOOLS = [
    {
        "name": "convert",
        "description": "Converts a length from one unit to another",
        "inputSchema": {
            "type": "object",
            "properties": {"value": {"type": "number"}, "from": UNIT, "to": UNIT},
            "required": ["value", "from", "to"],
        },
    },
    {"name": "shut_down", "description": "Stops the server", "inputSchema": {"type": "object"}},
]


def call(params):
    if params["name"] == "shut_down":
        sys.exit()
    given = params["arguments"]
    value = given["value"] * METRES[given["from"]] / METRES[given["to"]]
    return {"content": [{"type": "text", "text": f"{value:.10g} {given['to']}"}]}


METHODS = {
    "initialize": lambda _: {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "units", "version": "1.0.0"},
    },
    "ping": lambda _: {},
    "tools/list": lambda _: {"tools": TOOLS},
    "tools/call": call,
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    if method := METHODS.get(request["method"]):
        answer = {"result": method(request.get("params"))}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
