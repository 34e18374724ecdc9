// Runs one call: parse the input, run, check the output, and end it exactly once.

import { op_toolhost_end, op_toolhost_uncaught } from "ext:core/ops";
import { runAs } from "./activity.ts";
import { parseArguments } from "./arguments.ts";
import { Call } from "./context.ts";
import { describeError } from "./errors.ts";
import { entriesOf } from "./loading.ts";
import { endPrinting } from "./printing.ts";
import { Ending, encodeResult, reportedError, Rich } from "./results.ts";
import { currentCall, findRunning, running } from "./running.ts";

function end(ended: Call, ending: number, text: string): void {
  const index = running.indexOf(ended);
  if (index < 0) return;
  running[index] = running[running.length - 1]!;
  running.pop();
  endPrinting(ended.id);
  op_toolhost_end(ended.id, ending, text);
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
  running.push(started);
  void runAs(id, () => run(started, load, name, input, onlyValidate));
}

// Each `await` costs a turn of the microtask queue, so only promises are awaited.
async function run(started: Call, load: number, name: string, input: string, onlyValidate: boolean): Promise<void> {
  try {
    const entries = entriesOf(load);
    const entry = (entries instanceof Promise ? await entries : entries).get(name);
    if (!entry) throw `the file no longer exports \`${name}\``;

    const parsing = parseArguments(input, entry.input);
    const parsed = parsing instanceof Promise ? await parsing : parsing;
    if (parsed.problems !== undefined) return end(started, Ending.invalid, parsed.problems);
    if (onlyValidate) return end(started, Ending.value, "null");

    let result = await entry.run(parsed.value, started);
    const reported = typeof result === "string" || entry.output ? undefined : reportedError(result);
    if (reported !== undefined) throw reported;
    if (entry.output) {
      const checked = await entry.output.parse(result instanceof Rich ? result.parts.value : result);
      if (checked.problems !== undefined) throw `the tool ran, but the result does not match \`output\`: ${checked.problems}`;
      result = result instanceof Rich ? new Rich({ ...result.parts, value: checked.value }) : checked.value;
    }
    if (typeof result === "string") end(started, Ending.text, result);
    else if (result instanceof Rich) end(started, Ending.rich, encodeResult(result.parts));
    else end(started, Ending.value, encodeResult(result));
  } catch (error) {
    end(started, Ending.failed, describeError(error));
  }
}

export function cancel(id: number): void {
  runAs(id, () => findRunning(id)?.controller.abort());
}

/** An exception that nothing caught fails the call that it came from, and never another. */
export function failOwner(error: unknown): void {
  const owner = currentCall();
  if (owner) end(owner, Ending.failed, `Uncaught ${describeError(error)}`);
  else op_toolhost_uncaught(describeError(error));
}
