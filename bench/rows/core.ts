// The headline rows, all on the same 50 files.
import { Contender, type Name } from "../contenders.ts";
import { answer, INPUT, wordCounter } from "../files.ts";
import { expect } from "../messages.ts";
import { type Row, type Sample, timeOneShot, timeToList, timeWarmCalls } from "../row.ts";
import { Client } from "../stdio.ts";

/** Long enough for whatever a server starts in the background, such as a spare sandbox, to be counted. */
const SETTLE_MS = 500;
const MEGABYTE_OF_TEXT = "lorem ipsum dolor sit amet, ".repeat(40_000).slice(0, 1 << 20);

export const CORE: Row[] = [
  {
    name: "list",
    title: "Spawn to tools/list answered",
    unit: "ms",
    rounds: 21,
    ratio: { must: 20 },
    prepare: (name) => timeToList(name, undefined, 50),
  },
  {
    name: "first-call",
    title: "Spawn to first call's result",
    unit: "ms",
    rounds: 21,
    ratio: { must: 5 },
    prepare(name) {
      const contender = new Contender(name);
      return () =>
        Client.session(contender, (client) => {
          expect(client.list(), 50);
          expect(client.call("tool_0", INPUT), answer(0));
          return client.elapsed();
        });
    },
  },
  {
    name: "one-shot",
    title: "One-shot call",
    unit: "ms",
    rounds: 41,
    ratio: { must: 1.2, goal: 2 },
    prepare: (name) => timeOneShot(new Contender(name), "tool_0", INPUT, answer(0)),
  },
  {
    name: "one-shot-fs",
    title: "One-shot call using node:fs",
    unit: "ms",
    rounds: 41,
    ratio: { must: 1, goal: 2 },
    prepare: (name) => timeOneShot(new Contender(name), "read_note", { path: "note.txt" }, "a note"),
  },
  {
    name: "pipelined",
    title: "Cost per call, 32 in flight",
    unit: "µs",
    rounds: 5,
    ratio: { must: 1.5, goal: 2 },
    prepare: (name, scale) => timeWarmCalls(new Contender(name), { count: 20_000 * scale, inFlight: 32 }),
  },
  {
    name: "big-argument",
    title: "A call with a 1 MB argument",
    unit: "ms",
    rounds: 5,
    ratio: { must: 1, goal: 2 },
    prepare: (name, scale) =>
      timeWarmCalls(new Contender(name), {
        tool: "measure",
        input: { text: MEGABYTE_OF_TEXT },
        expected: String(1 << 20),
        count: 60 * scale,
      }),
  },
  {
    name: "save",
    title: "Save to new result (rivals restart)",
    unit: "ms",
    rounds: 11,
    ratio: { must: 5 },
    prepare: timeSave,
  },
  {
    name: "memory",
    title: "Memory after listing",
    unit: "MB",
    rounds: 3,
    ratio: { must: 1.3, goal: 2 },
    prepare: (name) => memoryAfterUsing(name, 0, (_, after) => after),
  },
  {
    name: "memory-sandbox",
    title: "Memory added by each sandbox",
    unit: "MB",
    rounds: 3,
    limit: 12,
    prepare: (name) =>
      name === "toolhost" ? memoryAfterUsing(name, 3, (before, after) => (after - before) / 3) : undefined,
  },
  {
    name: "serial",
    title: "Cost per call, one at a time",
    unit: "µs",
    rounds: 5,
    prepare: (name, scale) => timeWarmCalls(new Contender(name), { count: 5000 * scale }),
  },
  relayRow("relay", "A bare relay: one cat", ["cat"]),
  relayRow("relay-3", "A bare relay: three cats in a row", ["sh", "-c", "cat | cat | cat"]),
];

function timeSave(name: Name): Sample {
  const contender = new Contender(name);
  let saves = 0;
  // Each text is new, so that no cache has seen it.
  const save = () => {
    const start = performance.now();
    contender.write(wordCounter(0, `save ${++saves}`));
    return start;
  };
  const isCurrent = (client: Client) => client.call("tool_0", INPUT) === answer(`save ${saves}`);

  if (name !== "toolhost") {
    return () => {
      const start = save();
      return Client.session(contender, (client) => {
        expect(isCurrent(client), true);
        return client.elapsed(start);
      });
    };
  }
  return () =>
    Client.session(contender, async (client) => {
      client.call("tool_0", INPUT);
      await Bun.sleep(SETTLE_MS);
      const start = save();
      while (!isCurrent(client)) {
        if (client.elapsed(start) > 10_000) throw client.server.failure("the save never took effect");
        Bun.sleepSync(1);
      }
      return client.elapsed(start);
    });
}

function memoryAfterUsing(name: Name, tools: number, figure: (before: number, after: number) => number): Sample {
  const contender = new Contender(name);
  return () =>
    Client.session(contender, async (client) => {
      const settled = () => Bun.sleep(SETTLE_MS).then(() => client.server.memory());
      expect(client.list(), 50);
      const before = await settled();
      for (let index = 0; index < tools; index++) client.timeCalls(`tool_${index}`, INPUT, answer(index), 10);
      return figure(before, tools > 0 ? await settled() : before);
    });
}

/** What the kernel charges for waking processes. A call through toolhost wakes three: host, sandbox and host again. */
function relayRow(name: string, title: string, command: string[]): Row {
  const prepare = (scale: number): Sample => {
    const contender = new Contender("bun", {});
    const count = 5000 * scale;
    const params = { name: "tool_0", arguments: INPUT };
    return () =>
      Client.raw(contender, command, (client) => client.exchange("tools/call", params, count).milliseconds / count);
  };
  return {
    name,
    title,
    unit: "µs",
    rounds: 5,
    prepare: (column, scale) => (column === "toolhost" ? prepare(scale) : undefined),
  };
}
