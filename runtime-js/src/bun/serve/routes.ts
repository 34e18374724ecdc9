// The `routes` of `Bun.serve`.

export type Handler<Server> = (request: Request, server: Server) => Response | undefined | Promise<Response | undefined>;
type Answer<Server> = Response | Blob | Handler<Server>;
export type Routes<Server> = Record<string, Answer<Server> | Partial<Record<string, Answer<Server>>> | false>;

export interface Route<Server> {
  segments: string[];
  /** By method, or `*` for all. */
  handlers: Map<string, Handler<Server>>;
}

/** A fixed segment wins over a parameter, and that over a wildcard. */
const rank = (segments: string[]): string => segments.map((part) => (part === "*" ? 2 : part.startsWith(":") ? 1 : 0)).join("");

function toHandler<Server>(answer: Answer<Server>): Handler<Server> {
  if (typeof answer === "function") return answer;
  return () => (answer instanceof Response ? answer.clone() : new Response(answer));
}

/** Sorts the routes by precedence, highest first. */
export function compileRoutes<Server>(routes: Routes<Server>): Route<Server>[] {
  const compiled = Object.entries(routes).map(([path, route]) => {
    if (!path.startsWith("/")) throw new TypeError(`Invalid route "${path}". Path must start with '/'`);
    const isForAll = typeof route === "function" || route instanceof Response || route instanceof Blob;
    const answers = Object.entries(isForAll ? { "*": route } : route || {}) as [string, Answer<Server>][];
    return { segments: path.split("/"), handlers: new Map(answers.map(([method, answer]) => [method, toHandler(answer)])) };
  });
  return compiled.toSorted((one, other) => rank(one.segments).localeCompare(rank(other.segments)));
}

function decode(segment: string): string {
  return new URLSearchParams(`=${segment.replace(/[+&]/g, encodeURIComponent)}`).get("")!;
}

function match(pattern: string[], path: string[]): Record<string, string> | undefined {
  const params: Record<string, string> = {};
  for (const [index, part] of pattern.entries()) {
    const given = path[index];
    if (given === undefined) return undefined;
    if (part === "*") return params;
    if (part.startsWith(":") && given) params[part.slice(1)] = decode(given);
    else if (part !== given) return undefined;
  }
  return pattern.length === path.length ? params : undefined;
}

/** The handler of the first matching route. Also sets `request.params`. */
export function findHandler<Server>(routes: Route<Server>[], request: Request): Handler<Server> | undefined {
  const path = new URL(request.url).pathname.split("/");
  const methods = [request.method, ...(request.method === "HEAD" ? ["GET"] : []), "*"];
  for (const { segments, handlers } of routes) {
    const handler = methods.map((method) => handlers.get(method)).find(Boolean);
    const params = handler && match(segments, path);
    if (params) {
      Object.assign(request, { params });
      return handler;
    }
  }
  return undefined;
}
