// A form made from a JSON Schema by react-jsonschema-form. It serves a tool's input and `ctx.elicit` alike.

// Not the package's index, which also imports a test helper and its validator.
import Form from "@rjsf/core/lib/components/Form.js";
import type { RJSFSchema as Schema } from "@rjsf/utils";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { fill, focusFirst, h } from "../dom.ts";
import { messageOf } from "../format.ts";
import { note } from "../parts.ts";
import { fromDraft } from "./draft.ts";
import { Field } from "./field.tsx";
import { ArrayFieldItemTemplate, ArrayFieldTemplate, ObjectFieldTemplate } from "./groups.tsx";
import { validator } from "./validator.ts";

export type { Schema };

const THEME = {
  fields: { SchemaField: Field },
  templates: { ObjectFieldTemplate, ArrayFieldTemplate, ArrayFieldItemTemplate },
};

/** Defaults are shown and not entered, so that the tool applies its own. */
const NO_DEFAULTS = { emptyObjectFields: "skipDefaults", arrayMinItems: { populate: "never" }, constAsDefaults: "never" } as const;

interface Options {
  /** Also complain about what the schema rejects. Otherwise that is left to the host, and only unreadable text is refused. */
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
  #schema: Schema = {};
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

  /** Without a `draft`, what was typed and the focus stay where they are. */
  show(schema: Schema, draft?: unknown): void {
    this.#schema = schema;
    if (draft !== undefined) {
      this.#draft = draft;
      this.#generation++;
      this.element.classList.remove("checked");
    }
    fill(this.#failure);
    flushSync(() => this.#render());
  }

  /** Whether the value may be used. If not, it shows every complaint and goes to the first. */
  check(): boolean {
    const complaint = this.element.querySelector(".field-error");
    this.element.classList.toggle("checked", complaint !== null);
    focusFirst(complaint?.parentElement ?? null);
    return complaint === null;
  }

  #render(): void {
    const onChange = ({ formData }: { formData?: unknown }) => {
      this.#draft = formData;
      this.#options.onChange?.();
    };
    this.#root.render(
      <Form
        {...THEME}
        key={this.#generation}
        schema={this.#schema}
        formData={this.#draft}
        formContext={{ checksSchema: this.#options.checksSchema }}
        onChange={onChange}
        validator={validator}
        experimental_defaultFormStateBehavior={NO_DEFAULTS}
        tagName="div"
      >
        <></>
      </Form>,
    );
  }
}
