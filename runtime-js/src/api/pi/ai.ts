// What pi's `pi-ai` gives: schemas, and no models.

import { Type } from "node:/typebox/index.mjs";

export { Type };

export function StringEnum(values: readonly string[], options?: object): unknown {
  return Type.Unsafe({ type: "string", enum: values, ...options });
}
