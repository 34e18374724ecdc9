// Makes random changes beneath `data` through one API. Many fail, as removing a missing file does, and are passed over.
import { Database } from "bun:sqlite";
import fs from "node:fs";
import fsp from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { type Context, defineTool, z } from "toolhost";

type Operation = (path: string, other: string, text: string) => unknown;

const descriptors: number[] = [];
const databases = new Map<string, Database>();

function withDatabase(path: string, mode: string, sql: string): void {
  const database = new Database(path);
  database.exec(`pragma journal_mode = ${mode}; create table if not exists t (x); ${sql}`);
  database.close();
}

function apis({ vault }: Context): Record<string, Operation[]> {
  const anyKept = (text: string): number => descriptors[Number(text) % descriptors.length] ?? -1;
  return {
    vault: [
      (path, _, text) => vault.writeFile(path, text),
      (path, _, text) => vault.appendFile(path, text),
      (path) => vault.mkdir(path),
      (path, other) => vault.rename(path, other),
      (path) => vault.remove(path),
      (path) => vault.remove(path, { recursive: true }),
    ],
    sync: [
      (path, _, text) => fs.writeFileSync(path, text),
      (path, _, text) => fs.writeFileSync(path, text, { flag: "wx", mode: 0o600 }),
      (path, _, text) => fs.writeFileSync(path, text, { flag: "r+" }),
      (path, _, text) => fs.appendFileSync(path, text),
      (path) => fs.mkdirSync(path),
      (path) => fs.mkdirSync(path, { recursive: true }),
      (path) => fs.mkdtempSync(path),
      (path, other) => fs.renameSync(path, other),
      (path, other) => fs.copyFileSync(path, other),
      (path, other) => fs.linkSync(path, other),
      (path, other) => fs.symlinkSync(other.slice(-1), path),
      (path) => fs.chmodSync(path, 0o750),
      (path) => fs.utimesSync(path, 1000, 1000),
      (path) => fs.truncateSync(path, 2),
      (path) => fs.unlinkSync(path),
      (path) => fs.rmdirSync(path),
      (path) => fs.rmSync(path, { recursive: true }),
    ],
    promises: [
      (path, _, text) => fsp.writeFile(path, text),
      (path, _, text) => fsp.appendFile(path, text),
      (path, _, text) => pipeline([text, text], fs.createWriteStream(path)),
      (path) => fsp.mkdir(path, { recursive: true }),
      (path, other) => fsp.rename(path, other),
      (path, other) => fsp.cp(path, other, { recursive: true }),
      (path, other) => fsp.symlink(other.slice(-1), path),
      (path) => fsp.chmod(path, 0o700),
      (path) => fsp.rm(path, { recursive: true }),
    ],
    descriptors: [
      (path) => descriptors.push(fs.openSync(path, "a")),
      (path) => descriptors.push(fs.openSync(path, "r+")),
      (path) => descriptors.push(fs.openSync(path, "w")),
      (_, __, text) => fs.writeSync(anyKept(text), text),
      (_, __, text) => fs.writeSync(anyKept(text), Buffer.from(text), 0, text.length, 1),
      (_, __, text) => fs.ftruncateSync(anyKept(text), 1),
      (_, __, text) => fs.fchmodSync(anyKept(text), 0o640),
      (path, other) => fs.renameSync(path, other),
    ],
    bun: [
      (path, _, text) => Bun.write(path, text),
      (path, other) => Bun.write(path, Bun.file(other)),
      (path) => Bun.file(path).delete(),
      (path, _, text) => {
        const writer = Bun.file(path).writer();
        writer.write(text);
        return writer.end();
      },
    ],
    shell: [
      (path, _, text) => Bun.$`echo ${text} > ${path}`.quiet(),
      (path, _, text) => Bun.$`echo ${text} >> ${path}`.quiet(),
      (path) => Bun.$`mkdir -p ${path}`.quiet(),
      (path) => Bun.$`touch ${path}`.quiet(),
      (path, other) => Bun.$`mv ${path} ${other}`.quiet(),
      (path) => Bun.$`rm -rf ${path}`.quiet(),
    ],
    sqlite: [
      (path, _, text) => withDatabase(`${path}.db`, "delete", `insert into t values (${text})`),
      (path, _, text) => withDatabase(`${path}.wal.db`, "wal", `insert into t values (zeroblob(${text}))`),
      (path) => withDatabase(`${path}.db`, "truncate", "delete from t; vacuum"),
      (path, other) => withDatabase(`${path}.db`, "delete", `vacuum into '${other}.copy'`),
      (path, _, text) => {
        const database = databases.get(path) ?? new Database(`${path}.kept.db`);
        databases.set(path, database);
        database.exec(`pragma journal_mode = wal; create table if not exists t (x); insert into t values (${text})`);
      },
    ],
  };
}

export default defineTool({
  description: "Changes files at random",
  input: z.object({ api: z.string(), seed: z.number() }),
  async run({ input, ctx }) {
    let state = input.seed * 7919 + 1;
    const below = (limit: number): number => (state = (state * 48_271) % 2_147_483_647) % limit;
    const path = (): string => ["data", ...Array.from({ length: 1 + below(2) }, () => "abc"[below(3)])].join("/");
    const operations = apis(ctx)[input.api] ?? [];
    let done = 0;
    for (let step = 0; step < 25; step++) {
      try {
        await operations[below(operations.length)]?.(path(), path(), String(below(10_000)));
        done++;
      } catch (error) {
        if (error instanceof TypeError && !("code" in error)) throw error;
      }
    }
    return done;
  },
});
