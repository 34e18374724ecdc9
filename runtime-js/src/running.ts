// The calls that have begun and not ended.

import { currentActivity } from "./activity.ts";
import type { Call } from "./context.ts";

// Not a Map: its discarded tables link to their successors, which drags every finished call into V8's old generation.
export const running: Call[] = [];

export const findRunning = (id: number | undefined): Call | undefined => running.find((each) => each.id === id);

/** The call that the running code belongs to. There is none while a file loads. */
export const currentCall = (): Call | undefined => findRunning(currentActivity());
