// Runs one call: parse the input, run, check the output, and end it exactly once.

import { op_toolhost_end, op_toolhost_stray } from "ext:core/ops";
import { currentActivity, runAs } from "./activity.ts";
import { Call } from "./context.ts";
import { describeError } from "./errors.ts";
import { entriesOf } from "./loading.ts";
import { Ending, encodeResult, Rich } from "./results.ts";

const running = new Map<number, Call>();

function end(id: number, ending: number, text: string): void {
  if (running.delete(id)) op_toolhost_end(id, ending, text);
}

export function call(
  id: number,
  load: number,
  name: string,
  input: string,
  number: number,
  session: string,
  onlyValidate: boolean,
): void {
  const started = new Call(id, number, session);
  running.set(id, started);
  void runAs(id, () => run(started, load, name, input, onlyValidate));
}

// Each `await` costs a turn of the microtask queue, so only promises are awaited.
async function run(started: Call, load: number, name: string, input: string, onlyValidate: boolean): Promise<void> {
  const { id } = started;
  try {
    const entries = entriesOf(load);
    const entry = (entries instanceof Promise ? await entries : entries).get(name);
    if (!entry) throw `the file no longer exports \`${name}\``;

    const raw: unknown = JSON.parse(input);
    const parsing = entry.input?.parse(raw) ?? { value: raw };
    const parsed = parsing instanceof Promise ? await parsing : parsing;
    if (parsed.problems !== undefined) return end(id, Ending.invalid, parsed.problems);
    if (onlyValidate) return end(id, Ending.value, "null");

    let result = await entry.run(parsed.value, started);
    if (entry.output) {
      const checked = await entry.output.parse(result);
      if (checked.problems !== undefined) throw `the result does not match \`output\`: ${checked.problems}`;
      result = checked.value;
    }
    if (result instanceof Rich) end(id, Ending.rich, encodeResult(result.parts));
    else end(id, Ending.value, encodeResult(result));
  } catch (error) {
    end(id, Ending.failed, describeError(error));
  }
}

export function cancel(id: number): void {
  runAs(id, () => running.get(id)?.controller.abort());
}

/** An exception that nothing caught fails the call that it came from, and never another. */
export function failOwner(error: unknown): void {
  const id = currentActivity();
  if (id !== undefined && running.has(id)) end(id, Ending.failed, `Uncaught ${describeError(error)}`);
  else op_toolhost_stray(describeError(error));
}
