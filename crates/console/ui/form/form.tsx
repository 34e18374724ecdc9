// A form made from a JSON Schema by react-jsonschema-form. It serves a tool's input and `ctx.elicit` alike.
//
// The draft is kept here and not by the library's `Form`, which adds and drops values whenever a schema has conditions.

// Not the package's index, which also imports a test helper and its validator.
import getDefaultRegistry from "@rjsf/core/lib/getDefaultRegistry.js";
import { createSchemaUtils, type FieldPathList, type Registry, type RJSFSchema as Schema } from "@rjsf/utils";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { fill, focusFirst, h } from "../dom.ts";
import { messageOf } from "../format.ts";
import { note } from "../parts.ts";
import { fromDraft, withValueAt } from "./draft.ts";
import { Field } from "./field.tsx";
import { ArrayFieldItemTemplate, ArrayFieldTemplate, ObjectFieldTemplate } from "./groups.tsx";
import { validator } from "./validator.ts";

export type { Schema };

const LIBRARY = getDefaultRegistry();
const THEME = {
  ...LIBRARY,
  fields: { ...LIBRARY.fields, SchemaField: Field },
  templates: { ...LIBRARY.templates, ObjectFieldTemplate, ArrayFieldTemplate, ArrayFieldItemTemplate },
};
const ROOT = { $id: "root", path: [] };
const ignore = () => {};

interface Options {
  /**
   * Also show schema validation errors. Otherwise the host validates, and the form refuses only text that it cannot
   * parse.
   */
  checksSchema?: boolean;
  onChange?(): void;
}

export class SchemaForm {
  #fields = h("div");
  #failure = h("div");
  readonly element = h("div", "schema-form", this.#failure, this.#fields);
  #root = createRoot(this.#fields, {
    onUncaughtError: (error) => fill(this.#failure, note("warn", `This schema has no form; use the JSON view. ${messageOf(error)}`)),
  });
  #options: Options;
  #registry?: Registry;
  #draft: unknown = {};
  /** Grows when the draft is replaced, so that no control keeps a state that belongs to the old one. */
  #generation = 0;

  constructor(options: Options) {
    this.#options = options;
  }

  get draft(): unknown {
    return this.#draft;
  }

  get value(): unknown {
    return fromDraft(this.#draft);
  }

  /** Renders `schema`. Without a `draft`, the typed values and the focus are kept. */
  show(schema: Schema, draft?: unknown): void {
    const schemaUtils = createSchemaUtils(validator, schema);
    this.#registry = { ...THEME, rootSchema: schema, schemaUtils, formContext: { checksSchema: this.#options.checksSchema } };
    if (draft !== undefined) {
      this.#draft = draft;
      this.#generation++;
      this.element.classList.remove("checked");
    }
    fill(this.#failure);
    flushSync(() => this.#render());
  }

  /** Whether the form is valid. If not, shows every error and focuses the first. */
  check(): boolean {
    const firstError = this.element.querySelector(".field-error");
    this.element.classList.toggle("checked", firstError !== null);
    focusFirst(firstError?.parentElement ?? null);
    return firstError === null;
  }

  #change = (value: unknown, path: FieldPathList): void => {
    this.#draft = withValueAt(this.#draft, path, value);
    this.#render();
    this.#options.onChange?.();
  };

  #render(): void {
    const registry = this.#registry!;
    const handlers = { onChange: this.#change, onBlur: ignore, onFocus: ignore };
    this.#root.render(<Field {...handlers} key={this.#generation} name="" schema={registry.rootSchema} formData={this.#draft} fieldPathId={ROOT} registry={registry} />);
  }
}
