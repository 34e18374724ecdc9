#!/usr/bin/env python3
"""A linker for rustc that puts the functions which a usual session runs side by side. For x86-64 Linux, with lld.

A start runs a few percent of the code. Left scattered, that makes the kernel read, map and unmap a third of the file.
The order comes from running this very build, so there is no list to keep up to date.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from function_trace import FunctionTrace

TOOLS = {
    "count": """import { tool } from "@opencode-ai/plugin";
export default tool({
  description: "Counts words",
  args: { text: tool.schema.string().min(1), unit: tool.schema.enum(["words", "lines"]).default("words") },
  execute: async ({ text, unit }) => `${text.split(/\\s+/).filter(Boolean).length} ${unit}`,
});
""",
    "show": """import { readFileSync } from "node:fs";
import { defineTool, z } from "toolhost";
export default defineTool({
  description: "Shows a file",
  input: z.object({ text: z.string() }),
  run: ({ input }) => ({ content: readFileSync(input.text, "utf8") }),
});
""",
}
INPUT = {"text": "note.txt"}
# Sorting and listing take other paths once a project has a few dozen files.
UNUSED_TOOLS = {f"unused_{number}": TOOLS["count"] for number in range(30)}


def mcp_session() -> str:
    client = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "link", "version": "1"}}
    requests = [("initialize", client), ("tools/list", {})]
    requests += [("tools/call", {"name": name, "arguments": INPUT}) for name in TOOLS] * 3
    messages = [{"id": id, "method": method, "params": params} for id, (method, params) in enumerate(requests)]
    messages.insert(1, {"method": "notifications/initialized"})
    return "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)


def functions_in_use(binary: Path, scratch: Path) -> list[str]:
    """The functions of a session with warm caches, and then those that only fill the caches."""
    project, home = scratch / "project", scratch / "home"
    (project / ".toolhost/tools").mkdir(parents=True)
    home.mkdir()
    (project / "note.txt").write_text("a note")
    for name, code in (TOOLS | UNUSED_TOOLS).items():
        (project / f".toolhost/tools/{name}.ts").write_text(code)
    trace = FunctionTrace(binary, scratch / "toolhost", project, {"HOME": str(home), "PATH": "/usr/bin:/bin"})

    def session() -> list[str]:
        served = trace.run(["serve"], mcp_session())
        return served + [function for name in TOOLS for function in trace.run(["call", name, "--json", json.dumps(INPUT)])]

    trace.run(["allow", "*"])
    cold = session()
    return list(dict.fromkeys(session() + cold))


def main() -> None:
    link = ["cc", *sys.argv[1:]]
    subprocess.run(link, check=True)
    # GNU ld cannot order functions, and some distributions' Rust uses it.
    if "-fuse-ld=lld" not in link:
        return
    with tempfile.TemporaryDirectory() as folder:
        order = Path(folder, "order")
        order.write_text("\n".join(functions_in_use(Path(link[link.index("-o") + 1]), Path(folder))))
        subprocess.run([*link, f"-Wl,--symbol-ordering-file={order},--no-warn-symbol-ordering"], check=True)


main()
