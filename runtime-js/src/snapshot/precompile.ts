// Compiles functions into the snapshot without running them.

/** For the long functions that cannot run before a process exists, and that every process would otherwise compile. */
export function precompile(...functions: unknown[]): void {
  const compile = new Function("target", "%EnsureFeedbackVectorForFunction(target)");
  for (const target of functions) compile(target);
}
