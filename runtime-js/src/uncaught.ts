// Routes uncaught errors to the call that caused them, or to the running program's handler.

import { failOwner } from "./calls.ts";

type Handler = (error: unknown, kind: "uncaughtException" | "unhandledRejection") => void;

let programHandler: Handler | undefined;

/** For a sandbox that runs a program, where no call could fail instead. */
export function handleUncaught(handler: Handler): void {
  programHandler = handler;
}

export function listenForUncaught(): void {
  const take = (event: Event, error: unknown, kind: Parameters<Handler>[1]): void => {
    event.preventDefault();
    // Node's layer would tell the program's listeners a second time.
    if (programHandler) event.stopImmediatePropagation();
    (programHandler ?? failOwner)(error, kind);
  };
  addEventListener("unhandledrejection", (event) => take(event, event.reason, "unhandledRejection"));
  addEventListener("error", (event) => take(event, event.error, "uncaughtException"));
}
