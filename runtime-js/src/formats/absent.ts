// Stubs for the parts of other frameworks that toolhost lacks, such as their UI, sessions and models.

import { currentCall } from "../running.ts";

/** Fails a call that depends on `name`. Outside a call it does nothing, so that the file still loads. */
export function refuseInCall(name: string): void {
  if (currentCall()) throw Object.assign(new Error(`${name} is not available in toolhost`), { code: "ERR_NOT_IMPLEMENTED" });
}

/** A value that a loading file can call, extend, read and await to no effect, and that fails any call which uses it. */
export function absent(name: string): unknown {
  const use = <Result>(result: Result): Result => (refuseInCall(name), result);
  return new Proxy(function () {}, {
    apply: () => use(absent(name)),
    construct: () => use(absent(name) as object),
    get(target, key) {
      if (key === Symbol.toPrimitive) return () => use("");
      if (key === Symbol.iterator || key === Symbol.asyncIterator) return () => use([].values());
      // Promises and inspectors probe any value that they are handed.
      if (typeof key === "symbol" || key === "then" || key in target) return Reflect.get(target, key);
      refuseInCall(`${name}.${key}`);
      return absent(`${name}.${key}`);
    },
  });
}

/** Wraps `known` so that any member it lacks is an `absent` stub, named `prefix` plus the member's name. */
export function withAbsent<Known extends object>(known: Known, prefix: string): Known {
  return new Proxy(known, {
    get: (target, key) => (typeof key === "symbol" || key === "then" || key in target ? Reflect.get(target, key) : absent(`${prefix}${key}`)),
  });
}
