"""The same bridge as bridge.mjs, for the official Python client. FLAVOUR is `python` or `python-modern`."""

import json
import os
import sys

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client


async def main(flavour, target):
    command, report = {}, {}

    async def on_form(_context, params):
        report["forms"].append(params.message)
        return types.ElicitResult(action="accept", content={"choice": command["choice"]} if command["choice"] else {})

    async def on_progress(progress, _total, _message):
        report["progress"].append(progress)

    if target.startswith("http://"):
        headers = {"authorization": f"Bearer {os.environ['TOOLHOST_TOKEN']}"}
        server = streamable_http_client(target, http_client=httpx2.AsyncClient(headers=headers, timeout=60))
    else:
        server = StdioServerParameters(command=target, args=["serve"], env=dict(os.environ))

    mode = "2026-07-28" if flavour == "python-modern" else "legacy"
    async with Client(server, mode=mode, elicitation_callback=on_form) as client:
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            command, report = json.loads(line), {"forms": [], "progress": []}
            if "call" in command:
                result = await client.call_tool(**command["call"], progress_callback=on_progress)
            else:
                result = await client.list_tools()
            report["result"] = result.model_dump(mode="json", by_alias=True, exclude_none=True)
            print(json.dumps(report), flush=True)


anyio.run(main, *sys.argv[1:])
