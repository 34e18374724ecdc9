// Checks drafts against schemas. The form library's usual validator compiles code, which the content policy forbids.

import { type OutputUnit, Validator } from "@cfworker/json-schema";
import type { RJSFSchema as Schema, ValidatorType } from "@rjsf/utils";
import { fromDraft } from "./draft.ts";

/** What is wrong with `draft`, the most specific finding last. */
export function findings(schema: Schema, draft: unknown, { $defs, definitions }: Schema): OutputUnit[] {
  // Through JSON, since the validator knows nothing of exact large numbers, and marks the schema that it is given.
  const [copy, value] = JSON.parse(JSON.stringify([{ $defs, definitions, ...schema }, fromDraft(draft)]));
  try {
    return new Validator(copy, "2020-12").validate(value).errors;
  } catch {
    // A schema that it cannot read, such as a pattern in another dialect. The host still checks the value.
    return [];
  }
}

/** The library uses this only to pick a schema's branch. Each field shows its own error. */
export const validator: ValidatorType = {
  isValid: (schema, draft, root) => findings(schema, draft, root).length === 0,
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  rawValidation: () => ({}),
};
