// On the port given: a real authorization server under /auth, and an MCP server and an API that take its tokens.
// It consents at once. GET /state tells what happened; /expire and /revoke end the access tokens, or the whole login.
import { createServer } from "node:http";
import Provider from "oidc-provider";

const origin = `http://127.0.0.1:${process.argv[2]}`;
const state = { issued: [], refreshes: 0 };
const grants = [];

const provider = new Provider(`${origin}/auth`, {
  clients: [{ client_id: "known", client_secret: "known-client-secret", application_type: "native", redirect_uris: ["http://127.0.0.1/callback"], grant_types: ["authorization_code", "refresh_token"] }],
  scopes: ["openid", "offline_access", "read", "write"],
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: () => ({ scope: "read write" }) },
  },
  interactions: { url: () => "/consent" },
  issueRefreshToken: () => true,
  expiresWithSession: () => false,
  // A refresh token that is used twice then revokes the login.
  rotateRefreshToken: true,
});
provider.on("access_token.saved", (token) => state.issued.push(token.jti));
provider.on("grant.success", ({ oidc }) => (state.refreshes += Number(oidc.params.grant_type === "refresh_token")));
const authorize = provider.callback();

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "me", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  grants.push(grant);
  await provider.interactionFinished(request, response, { login: { accountId: "me" }, consent: { grantId: await grant.save() } });
}

const results = {
  initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "guarded", version: "1" } }),
  "tools/list": () => ({ tools: ["read", "write"].map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": (params, token) => ({ content: [{ type: "text", text: `${params.name} with ${token.jti}` }] }),
};

async function respond(request, response) {
  const reply = (status, body, headers) => response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
  const refuse = (status, more) => reply(status, {}, { "www-authenticate": `Bearer resource_metadata="${origin}/resource", ${more}` });
  const { url } = request;
  if (url.startsWith("/auth/")) return authorize(Object.assign(request, { originalUrl: url, url: url.slice(5) }), response);
  if (url === "/consent") return consent(request, response);
  if (url === "/resource") return reply(200, { resource: `${origin}/mcp`, authorization_servers: [`${origin}/auth`] });
  if (url === "/revoke") await Promise.all(grants.map((grant) => grant.destroy()));
  if (url === "/expire" || url === "/revoke") await Promise.all(state.issued.map(async (id) => (await provider.AccessToken.find(id))?.destroy()));
  if (["/state", "/expire", "/revoke"].includes(url)) return reply(200, state);
  if (url !== "/mcp" && !url.startsWith("/api")) return reply(404, {});

  const token = await provider.AccessToken.find(request.headers.authorization?.slice("Bearer ".length));
  if (!token?.aud.startsWith(origin + url.slice(0, 4))) return refuse(401, 'scope="read"');
  if (url !== "/mcp") return reply(200, { user: token.accountId, echo: request.headers.authorization });
  if (request.method !== "POST") return reply(405, {});
  const { id, method, params } = JSON.parse(Buffer.concat(await request.toArray()));
  if (method === "tools/call" && !token.scopes.has(params.name)) return refuse(403, `error="insufficient_scope", scope="${params.name}"`);
  if (id === undefined) return reply(202);
  return reply(200, { jsonrpc: "2.0", id, ...(results[method] ? { result: results[method](params, token) } : { error: { code: -32601, message: "unknown" } }) });
}

createServer(respond).listen(process.argv[2], "127.0.0.1");
