import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "up", "version": "1"}},
    "tools/list": {"tools": [{"name": "ping", "description": "A tool", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "pong"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        known = message["method"] in RESULTS
        reply = {"result": RESULTS[message["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
