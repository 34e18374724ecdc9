// Cases for Bun's utility functions, which must give the same results under toolhost and Bun.
import bun, { env, sleep } from "bun";
import { cases } from "../cases.ts";

export default cases({
  "one object": () => [bun.file === Bun.file, typeof Reflect.get(Bun, "noSuchName")],
  env() {
    env.SET_BY_CASE = "1";
    return [process.env.SET_BY_CASE, env.HOME === process.env.HOME, "PATH" in { ...Bun.env }, env.UNSET_NAME];
  },
  sleep: async () => [await sleep(1), await sleep(new Date(0)), Bun.sleepSync(1)],
  hashes: () => [
    new Bun.CryptoHasher("sha256").update("a").update(Buffer.from("b")).digest("hex"),
    new Bun.CryptoHasher("sha1", "key").update("a").digest("base64"),
    Bun.CryptoHasher.hash("md5", "a", "hex"),
  ],
  compression: () =>
    [Bun.gunzipSync(Bun.gzipSync("abc")), Bun.inflateSync(Bun.deflateSync("abc"))].map((bytes) => [...bytes]),
  text: () => [
    Bun.escapeHTML(`<a href="x">&'`),
    Bun.stripANSI("\x1b[31mred\x1b[0m"),
    Bun.fileURLToPath(Bun.pathToFileURL("/a b")),
  ],
  deepEquals: () =>
    [[{ a: [1] }, { a: [1] }], [{ a: 1, b: undefined }, { a: 1 }], [1, "1"], [[], {}]]
      .map(([a, b]) => [Bun.deepEquals(a, b), Bun.deepEquals(a, b, true)]),
  uuids() {
    const [first, second] = [Bun.randomUUIDv7(), Bun.randomUUIDv7()];
    return [first < second, /^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(first)];
  },
  streams: async () => [
    await Bun.readableStreamToText(new Blob(["a"]).stream()),
    await Bun.readableStreamToJSON(new Blob(["[1]"]).stream()),
  ],
});
