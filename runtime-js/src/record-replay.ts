// Time and randomness while a call is recorded or replayed. The Rust half is `crates/sandbox/src/ops/record_replay.rs`.

import { op_toolhost_fill_random, op_toolhost_recorded_clock } from "ext:core/ops";

/** Makes the clock and random numbers reproducible. `startMs` is when the recorded call started. */
export function makeDeterministic(startMs: number): void {
  replaceClock(() => startMs + op_toolhost_recorded_clock());
  Object.assign(performance, { now: () => op_toolhost_recorded_clock() });
  replaceRandomness();
}

function replaceClock(now: () => number): void {
  const RealDate = Date;
  RealDate.now = now;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: () => new RealDate(now()).toString(),
    construct: (_, given, subclass) => Reflect.construct(RealDate, given.length > 0 ? given : [now()], subclass),
  });

  const formats = Intl.DateTimeFormat.prototype;
  const realFormat = Object.getOwnPropertyDescriptor(formats, "format")?.get;
  const realParts = formats.formatToParts;
  Object.defineProperty(formats, "format", {
    get(this: Intl.DateTimeFormat) {
      return (date: unknown = now()): string => realFormat?.call(this)(date);
    },
  });
  formats.formatToParts = function (this: Intl.DateTimeFormat, date = now()) {
    return realParts.call(this, date);
  };
}

function getRandomValues<View extends ArrayBufferView>(view: View): View {
  op_toolhost_fill_random(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
  return view;
}

function randomUUID(): string {
  const hex = Array.from(getRandomValues(new Uint8Array(31)), (byte, at) => (at === 15 ? 8 + (byte % 4) : byte % 16).toString(16));
  return hex.join("").replace(/(.{8})(.{4})(.{3})(.{4})/, "$1-$2-4$3-$4-");
}

function replaceRandomness(): void {
  const bits = new DataView(new ArrayBuffer(8));
  Math.random = () => Number(getRandomValues(bits).getBigUint64(0) >> 11n) / 2 ** 53;
  Object.assign(crypto, { getRandomValues, randomUUID });
}
