// Edits a tool's arguments, as a form or as JSON. A call uses whichever of the two was shown last.

import type { Tool } from "../api.ts";
import { restore, store } from "../connection.ts";
import { fill, h } from "../dom.ts";
import { hasMask, toDraft, withoutMasks } from "../form/draft.ts";
import { SchemaForm } from "../form/form.tsx";
import { messageOf } from "../format.ts";
import { icon } from "../icons.ts";
import { isObject, parse, print } from "../json.ts";
import { RUN_KEYS } from "../keys.ts";
import { cardHead, copyButton, segments } from "../parts.ts";
import { project } from "../state.ts";
import { jsonBlock } from "../text.ts";

type Mode = "form" | "json" | "schema";

/** `text` is set while the JSON view holds the arguments. */
interface Stored {
  draft?: unknown;
  text?: string;
}

const MODES: [string, Mode][] = [["Form", "form"], ["JSON", "json"], ["Schema", "schema"]];

export class Editor {
  readonly element: HTMLFormElement;
  readonly runButton = h("button", "button primary", icon("play"), "Run", h("kbd", { ariaHidden: "true" }, RUN_KEYS));
  #form = new SchemaForm({ onChange: () => this.#store() });
  #source = h("textarea", { class: "input mono source", rows: 8, spellcheck: false, ariaLabel: "Arguments as JSON" });
  #sourceError = h("p", "field-error urgent");
  #views = { form: this.#form.element, json: h("div", "field", this.#source, this.#sourceError), schema: h("div") };
  #modes = segments("Input view", MODES, "form", (mode) => this.#switchTo(mode));
  #mode: Mode = "form";
  #inputMode: "form" | "json" = "form";
  #tool: Tool;

  constructor(tool: Tool, run: (json: string) => void) {
    this.#tool = tool;
    const onsubmit = (event: Event) => {
      event.preventDefault();
      const json = this.#checked();
      if (json !== undefined) run(json);
    };
    this.#source.oninput = () => {
      fill(this.#sourceError);
      this.#store();
    };
    const body = h("div", "card-body arguments", Object.values(this.#views));
    const foot = h("footer", "card-foot", this.runButton, copyButton("Copy as command", () => this.#command()));
    this.element = h("form", { class: "card editor", onsubmit }, cardHead("Input", this.#modes), body, foot);

    const { draft = {}, text } = restore<Stored>(`input:${tool.name}`) ?? {};
    this.#form.show(tool.inputSchema, withoutMasks(draft));
    this.#source.value = text ?? "";
    this.#showSchemas();
    this.#show(text === undefined ? "form" : "json");
    if (text !== undefined && hasMask(text) && isObject(this.#parsed())) this.load(text);
  }

  /** Shows the tool's new schemas after its file is saved. The typed values and the focus are kept. */
  update(tool: Tool): void {
    const schemas = ({ inputSchema, outputSchema }: Tool) => JSON.stringify([inputSchema, outputSchema]);
    const hasChanged = schemas(tool) !== schemas(this.#tool);
    this.#tool = tool;
    if (!hasChanged) return;
    this.#form.show(tool.inputSchema);
    this.#showSchemas();
  }

  /** Takes the input of an earlier call. Only the form can mark where a secret has to be entered again. */
  load(json: string): void {
    this.#source.value = print(parse(json));
    this.#form.show(this.#tool.inputSchema, withoutMasks(toDraft(parse(json))));
    this.#show(hasMask(json) ? "form" : this.#inputMode);
    this.#store();
  }

  #store(): void {
    const stored: Stored = this.#inputMode === "form" ? { draft: this.#form.draft } : { text: this.#source.value };
    store(`input:${this.#tool.name}`, stored);
  }

  #switchTo(mode: Mode): void {
    if (mode === "schema" || mode === this.#inputMode) return this.#show(mode);
    const json = this.#checked();
    if (json === undefined) return;
    if (mode === "json") this.#source.value = print(parse(json));
    else this.#form.show(this.#tool.inputSchema, toDraft(parse(json)));
    this.#show(mode);
    this.#store();
  }

  #show(mode: Mode): void {
    this.#mode = mode;
    if (mode !== "schema") this.#inputMode = mode;
    for (const [name, view] of Object.entries(this.#views)) view.hidden = name !== this.#mode;
    this.#modes.querySelectorAll("input")[MODES.findIndex(([, known]) => known === mode)].checked = true;
  }

  /** The arguments as JSON. If they cannot be read, it shows where and gives nothing. */
  #checked(): string | undefined {
    this.#show(this.#inputMode);
    if (this.#inputMode === "form") return this.#form.check() ? JSON.stringify(this.#form.value) : undefined;
    const parsed = this.#parsed();
    if (isObject(parsed)) return this.#source.value.trim();
    fill(this.#sourceError, parsed instanceof Error ? messageOf(parsed) : "The arguments must be a JSON object");
    this.#source.focus();
  }

  #parsed(): unknown {
    try {
      return parse(this.#source.value);
    } catch (error) {
      return error;
    }
  }

  #showSchemas(): void {
    const { inputSchema, outputSchema } = this.#tool;
    const section = (title: string, schema: unknown) => [h("h3", {}, title), jsonBlock(JSON.stringify(schema))];
    fill(this.#views.schema, section("Takes", inputSchema), outputSchema && section("Returns", outputSchema));
  }

  #command(): string {
    const json = this.#checked();
    if (json === undefined) throw new Error("Not copied: fix the input first");
    const quote = (word: string) => (/^[\w.-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
    return `${project.value.command} call ${quote(this.#tool.name)} --json ${quote(JSON.stringify(parse(json)))}`;
  }
}
