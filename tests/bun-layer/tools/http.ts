// Cases for HTTP clients, which must give the same results under toolhost and Bun.
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { cases, thrown } from "../cases.ts";

async function serving<T>(answer: http.RequestListener, use: (url: string) => Promise<T>): Promise<T> {
  const server = http.createServer(answer);
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  try {
    return await use(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  } finally {
    server.closeAllConnections();
    server.close();
  }
}

/** What a server receives of each request. */
function echoed(...requests: unknown[]): Promise<unknown[]> {
  const echo: http.RequestListener = async (request, response) => {
    const body = await text(request).catch(() => "");
    response.end(JSON.stringify([request.method, request.headers["content-length"] === "0", /filename="(.*)"/.exec(body)?.[1] ?? body]));
  };
  const send = (url: string, init: unknown) => fetch(url, init as RequestInit).then((response) => response.json(), (error) => error.message);
  return serving(echo, (url) => Promise.all(requests.map((init) => send(url, init))));
}

export default cases({
  "compressed responses"() {
    const bodies: [string, Uint8Array][] = [
      ["gzip", Buffer.concat([gzipSync("one "), gzipSync("two")])],
      ["gzip", Buffer.concat([gzipSync("padded"), Buffer.from("\n")])],
      ["X-GZIP", gzipSync("old")],
      ["deflate", deflateSync("zlib")],
      ["br", brotliCompressSync("brotli")],
      ["gzip", new Uint8Array()],
      ["unknown", Buffer.from("plain")],
    ];
    return serving((request, response) => {
      const [coding, body] = bodies[Number(request.url!.slice(1))]!;
      response.writeHead(200, { "content-encoding": coding, "content-length": body.length }).end(body);
    }, async (url) => {
      const head = await fetch(`${url}/0`, { method: "HEAD" });
      const read = (_: unknown, index: number) => fetch(`${url}/${index}`).then((response) => response.text());
      return [head.headers.get("content-length") === String(bodies[0]![1].length), await Promise.all(bodies.map(read))];
    });
  },
  "request bodies"(folder) {
    const form = new FormData();
    form.append("file", Bun.file(`${folder}/a.txt`));
    async function* words() {
      yield "one ";
      yield Buffer.from("two");
    }
    const broken = new ReadableStream({ pull: (controller) => controller.error(new Error("no more")) });
    return echoed({ method: "patch", body: "x" }, ...["", form, words, words(), broken].map((body) => ({ method: "POST", body })));
  },
  "a request on a reused connection is sent once"() {
    let posts = 0;
    const agent = new http.Agent({ keepAlive: true });
    const send = (url: string, method: string) =>
      new Promise((resolve, reject) => http.request(url, { method, agent }, (response) => resolve(text(response))).on("error", reject).end());
    return serving((request, response) => {
      if (request.method === "POST" && ++posts === 1) request.socket.destroy();
      else response.end();
    }, async (url) => {
      await send(url, "GET");
      await Bun.sleep(10);
      return [await thrown(() => send(url, "POST")), posts];
    });
  },
});
