// A tool's arguments, as a form or as JSON. Both edit one text, which is what gets sent.

import type { Tool } from "../api.ts";
import { fill, h } from "../dom.ts";
import { fields } from "../form/fields.ts";
import { messageOf } from "../format.ts";
import { icon } from "../icons.ts";
import { isObject, jsonBlock, parse, print } from "../json.ts";
import { RUN_KEYS } from "../keys.ts";
import { cardHead, copyButton, note, segments } from "../parts.ts";

type Mode = "form" | "json" | "schema";

const MODES: [string, Mode][] = [["Form", "form"], ["JSON", "json"], ["Schema", "schema"]];

export class Editor {
  readonly element: HTMLFormElement;
  readonly runButton = h("button", "button primary", icon("play"), "Run", h("kbd", { ariaHidden: "true" }, RUN_KEYS));
  #body = h("div", "card-body arguments");
  #mode: Mode = "form";
  #text = "{}";
  #tool: Tool;

  constructor(tool: Tool, run: (json: string) => void) {
    this.#tool = tool;
    const modes = segments("Input view", MODES, this.#mode, (mode) => {
      this.#mode = mode;
      this.#render();
    });
    const onsubmit = (event: Event) => {
      event.preventDefault();
      run(this.#text);
    };
    const foot = h("footer", "card-foot", this.runButton, copyButton("Copy as command", () => this.#command()));
    this.element = h("form", { class: "card editor", onsubmit }, cardHead("Input", modes), this.#body, foot);
    this.#render();
  }

  /** What was typed outlasts a reload. */
  update(tool: Tool): void {
    const schemas = ({ inputSchema, outputSchema }: Tool) => JSON.stringify([inputSchema, outputSchema]);
    const hasChanged = schemas(tool) !== schemas(this.#tool);
    this.#tool = tool;
    if (hasChanged) this.#render();
  }

  load(json: string): void {
    this.#text = print(parse(json));
    this.#render();
  }

  #render(): void {
    const views = { form: () => this.#form(), json: () => this.#source(), schema: () => this.#schemas() };
    fill(this.#body, views[this.#mode]());
  }

  /** The arguments, or what is wrong with them. */
  #read(): Record<string, unknown> | string {
    try {
      const value = parse(this.#text);
      return isObject(value) ? value : "The arguments must be a JSON object";
    } catch (error) {
      return messageOf(error);
    }
  }

  #form(): HTMLElement {
    const values = this.#read();
    if (typeof values === "string") return note("warn", `Fix the JSON to use the form. ${values}`);
    return fields(this.#tool.inputSchema, values, (changed) => (this.#text = print(changed)));
  }

  #source(): HTMLElement {
    const properties = { class: "input mono source", rows: 8, spellcheck: false, ariaLabel: "Arguments as JSON" };
    const area = h("textarea", { ...properties, value: this.#text });
    const check = () => {
      this.#text = area.value;
      const values = this.#read();
      area.setCustomValidity(typeof values === "string" ? values : "");
    };
    area.oninput = check;
    check();
    return area;
  }

  #schemas() {
    const { inputSchema, outputSchema } = this.#tool;
    const section = (title: string, schema: unknown) => [h("h3", {}, title), jsonBlock(JSON.stringify(schema))];
    return [section("Takes", inputSchema), outputSchema && section("Returns", outputSchema)];
  }

  #command(): string {
    const values = this.#read();
    if (typeof values === "string") throw new Error(values);
    const quote = (word: string) => (/^[\w.-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
    return `toolhost call ${quote(this.#tool.name)} --json ${quote(JSON.stringify(values))}`;
  }
}
