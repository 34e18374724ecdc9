// Marks running code with its call or load, through V8's async context. Read by `crates/sandbox/src/activity.rs`.

import { core } from "ext:core/mod.js";

export function runAs<Result>(id: number, run: () => Result): Result {
  const outer = core.getAsyncContext();
  core.setAsyncContext({ toolhost: id });
  try {
    return run();
  } finally {
    core.setAsyncContext(outer);
  }
}

export function currentActivity(): number | undefined {
  return core.getAsyncContext()?.toolhost;
}
