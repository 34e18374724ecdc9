import path from "node:path";

declare const self: { addEventListener(type: "message", listener: (event: { data: string }) => void): void; postMessage(data: unknown): void };

self.addEventListener("message", ({ data }) => self["postMessage"](path.basename(data)));
