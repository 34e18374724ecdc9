// Where an error goes that nothing caught.

import { failOwner } from "./calls.ts";

type Handler = (error: unknown, kind: "uncaughtException" | "unhandledRejection") => void;

let programs: Handler | undefined;

/** For a sandbox that runs a program, where no call could fail instead. */
export function handleUncaught(handler: Handler): void {
  programs = handler;
}

export function listenForUncaught(): void {
  const take = (event: Event, error: unknown, kind: Parameters<Handler>[1]): void => {
    event.preventDefault();
    // Node's layer would tell the program's listeners a second time.
    if (programs) event.stopImmediatePropagation();
    (programs ?? failOwner)(error, kind);
  };
  addEventListener("unhandledrejection", (event) => take(event, event.reason, "unhandledRejection"));
  addEventListener("error", (event) => take(event, event.error, "uncaughtException"));
}
