// One interface to the official TypeScript clients. `target` is a URL, or else the command that serves over stdio.
const MODERN = "2026-07-28";

async function version1(options, onChange) {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { ElicitRequestSchema, ToolListChangedNotificationSchema } = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client({ name: "official", version: "1" }, options);
  client.setNotificationHandler(ToolListChangedNotificationSchema, onChange);
  const call = (params, settings) => client.callTool(params, undefined, settings);
  return { client, call, elicit: ElicitRequestSchema, StdioClientTransport, StreamableHTTPClientTransport };
}

async function version2(options, onChange) {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const client = new Client({ name: "official", version: "2" }, options);
  client.setNotificationHandler("notifications/tools/list_changed", onChange);
  const call = (params, settings) => client.callTool(params, settings);
  return { client, call, elicit: "elicitation/create", StdioClientTransport, StreamableHTTPClientTransport };
}

/** `flavour` is `ts1`, `ts2`, or `ts2-modern` for no handshake. */
export async function connect(flavour, target, { onChange = () => {}, onForm = () => ({ action: "cancel" }) } = {}) {
  const isModern = flavour === "ts2-modern";
  const options = { capabilities: { elicitation: {} }, ...(isModern && { versionNegotiation: { mode: { pin: MODERN } } }) };
  const sdk = await (flavour === "ts1" ? version1 : version2)(options, onChange);
  sdk.client.setRequestHandler(sdk.elicit, ({ params }) => onForm(params));

  const headers = { authorization: `Bearer ${process.env.TOOLHOST_TOKEN}` };
  const { promise: isListening, resolve } = withResolvers();
  // With a handshake, changes come on a GET that the client opens in the background.
  const watchedFetch = (url, init) => fetch(url, init).finally(() => init?.method === "GET" && resolve());
  const isHttp = target.startsWith("http://");
  await sdk.client.connect(
    isHttp
      ? new sdk.StreamableHTTPClientTransport(new URL(target), { requestInit: { headers }, fetch: watchedFetch })
      : new sdk.StdioClientTransport({ command: target, args: ["serve"], env: process.env }),
  );
  if (isModern) await sdk.client.listen({ toolsListChanged: true });
  else if (isHttp) await isListening;
  return sdk;
}

function withResolvers() {
  const made = {};
  made.promise = new Promise((resolve) => (made.resolve = resolve));
  return made;
}
