// The `Row` type, which describes one line of the results table, and the measurements that several rows share.
import { Contender, type Name } from "./contenders.ts";
import { answer, type Files, INPUT } from "./files.ts";
import { expect } from "./messages.ts";
import { Client } from "./stdio.ts";

/** Takes one measurement, in MB or milliseconds. Less is better. */
export type Sample = () => number | Promise<number>;

export interface Row {
  name: string;
  title: string;
  unit: "ms" | "µs" | "MB" | "x";
  rounds: number;
  /** The required (`must`) and the desired (`goal`) ratio of Bun's result to toolhost's. */
  ratio?: { must?: number; goal?: number };
  /** For a row that has no rival: the most that toolhost may take, in the row's unit. */
  limit?: number;
  /** Sets up a contender. `scale` shrinks the work in a quick run. Nothing is returned if the row does not apply. */
  prepare(name: Name, scale: number): Sample | undefined | Promise<Sample>;
}

type Step = (contender: Contender) => void;

/** How many tools the session rows and the real rows call. */
export const TOOLS_IN_USE = 40;

interface SessionOptions {
  /** The project's files. By default, the standard ones. */
  files?: Files;
  /** How many tools the server must list. By default, at least `TOOLS_IN_USE`. */
  count?: number;
  /** How long the server is left idle after the listing, as it would be under a real client. */
  idleMs?: number;
  /** Runs before each server starts. */
  before?: Step;
}

type Measure = (client: Client) => number | Promise<number>;

/** Takes each measurement in a fresh server that has listed its tools. */
export function inSession(name: Name, { files, count, idleMs, before }: SessionOptions, measure: Measure): Sample {
  const contender = new Contender(name, files);
  return () => {
    before?.(contender);
    return Client.session(contender, async (client) => {
      if (count === undefined) expect(client.list() >= TOOLS_IN_USE, true);
      else expect(client.list(), count);
      if (idleMs) await Bun.sleep(idleMs);
      return measure(client);
    });
  };
}

export function timeToList(name: Name, files: Files | undefined, count: number, before?: Step): Sample {
  return inSession(name, { files, count, before }, (client) => client.elapsed());
}

export function timeOneShot(contender: Contender, tool: string, input: object, expected: string): Sample {
  const command = contender.callCommand(tool, input);
  return () => {
    const start = performance.now();
    const output = contender.run(command);
    const milliseconds = performance.now() - start;
    expect(output, expected);
    return milliseconds;
  };
}

interface Calls {
  tool?: string;
  input?: object;
  expected?: string;
  count: number;
  inFlight?: number;
}

/** Times `count` calls in a fresh server, after the same number of warm-up calls. Gives milliseconds per call. */
export function timeWarmCalls(contender: Contender, calls: Calls): Sample {
  const { tool = "tool_0", input = INPUT, expected = answer(0), count, inFlight } = calls;
  return () =>
    Client.session(contender, (client) => {
      const time = () => client.timeCalls(tool, input, expected, Math.ceil(count), inFlight);
      time();
      return time();
    });
}
