// The replacement for pi's `pi-ai`: the schema helpers, without its models.

import { Type } from "node:/typebox/index.mjs";

export { Type };

export function StringEnum(values: readonly string[], options?: object): unknown {
  return Type.Unsafe({ type: "string", enum: values, ...options });
}
