// Errors and stubs for the Bun APIs that toolhost lacks.

/** The error for a part of Bun that toolhost lacks. */
export function unsupported(name: string): Error {
  const message = `${name} is not supported by toolhost. Use a node: module or an npm package instead`;
  return Object.assign(new Error(message), { code: "ERR_NOT_IMPLEMENTED" });
}

/** A stub that can be imported and passed around, and throws when it is used. */
export function stub(name: string): unknown {
  const refuse = (): never => {
    throw unsupported(name);
  };
  return new Proxy(function () {}, {
    apply: refuse,
    construct: refuse,
    // Promises and inspectors probe any value that they are handed.
    get: (target, key) =>
      typeof key === "symbol" || key === "then" || key in target ? Reflect.get(target, key) : refuse(),
  });
}
