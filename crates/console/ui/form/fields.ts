// A form made from a schema. An empty field is left out of the arguments, so that the tool's default applies.

import { fill, h, uniqueId } from "../dom.ts";
import { icon } from "../icons.ts";
import { isNumber, isObject, parse, print } from "../json.ts";
import { button, iconButton, segments } from "../parts.ts";
import { blank, describe, fits, type Schema, type Shape, shapeOf } from "./schema.ts";

/** A schema may require itself. Deeper than this, a group opens only when asked to. */
const MOST_OPEN_LEVELS = 3;

/** Where a control's value lives. */
interface Slot {
  name: string;
  value: unknown;
  set(value: unknown): void;
  isRequired: boolean;
  root: Schema;
  level: number;
}

type Values = Record<string, unknown>;

export function fields(schema: Schema, value: Values, set: (value: Values) => void): HTMLElement {
  const slot = { name: "", value, set, isRequired: true, root: schema, level: 0 };
  const form = group(shapeOf(schema, schema), slot);
  return form.childElementCount > 0 ? form : h("p", "muted", "No fields to fill in.");
}

function group(shape: Shape, slot: Slot): HTMLElement {
  const { properties, required } = shape.kind === "object" ? shape : { properties: {} as Values, required: [] };
  const values = new Map(Object.entries(isObject(slot.value) ? slot.value : {}));
  // A value that the schema does not name would be sent too, so it has to be seen.
  const names = new Set([...Object.keys(properties), ...values.keys()]);
  const rows = [...names].map((name) => {
    const set = (value: unknown) => {
      if (value === undefined) values.delete(name);
      else values.set(name, value);
      slot.set(Object.fromEntries(values));
    };
    const isRequired = required.some((known) => known === name);
    const schema = Object.hasOwn(properties, name) ? properties[name] : { description: "Not named by the schema" };
    const inner = { name, value: values.get(name), set, isRequired, root: slot.root, level: slot.level + 1 };
    return field(shapeOf(schema, slot.root), inner);
  });
  return h("div", "fields", rows);
}

function field(shape: Shape, slot: Slot): HTMLElement {
  const input = Object.assign(control(shape, slot), { id: uniqueId() });
  const help = shape.schema.description ?? shape.schema.title;
  const helpId = uniqueId();
  if (typeof help === "string") input.setAttribute("aria-describedby", helpId);
  input.ariaRequired = String(slot.isRequired);
  const head = [
    h("label", { htmlFor: input.id }, slot.name),
    h("span", "field-type", describe(shape)),
    slot.isRequired && h("span", "field-required", "required"),
  ];
  return h("div", "field", h("div", "field-head", head), typeof help === "string" && h("p", { class: "field-help", id: helpId }, help), input);
}

function control(shape: Shape, slot: Slot): HTMLElement {
  if (!fits(shape, slot.value)) return parsedBox(shape, slot, "Enter JSON", () => true);
  switch (shape.kind) {
    case "string":
      return textBox(shape, slot);
    case "number":
      return parsedBox(shape, slot, "Enter a number", isNumber);
    case "json":
      return parsedBox(shape, slot, "Enter JSON", () => true);
    case "boolean":
      return choice([true, false], shape, slot);
    case "choice":
      return choice(shape.options, shape, slot);
    case "list":
      return items(shape, slot);
    case "object":
      return nested(shape, slot);
  }
}

const label = (value: unknown) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** A text area, so that line breaks survive. Enter submits, as in any other field. */
function box(text: string, placeholder: string, slot: Slot): HTMLTextAreaElement {
  const onkeydown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
    event.preventDefault();
    element.form?.requestSubmit();
  };
  const properties = { class: "input", rows: 1, spellcheck: false, ariaLabel: slot.name };
  const element = h("textarea", { ...properties, value: text, placeholder, onkeydown });
  return element;
}

function textBox(shape: Shape, slot: Slot): HTMLElement {
  const element = box(label(slot.value), label(shape.schema.default), slot);
  element.oninput = () => slot.set(element.value || undefined);
  return element;
}

function parsedBox(shape: Shape, slot: Slot, complaint: string, accepts: (value: unknown) => boolean): HTMLElement {
  const element = box(print(slot.value), JSON.stringify(shape.schema.default) ?? "", slot);
  element.classList.add("mono");
  element.oninput = () => {
    try {
      const value = element.value.trim() ? parse(element.value) : undefined;
      element.setCustomValidity(value === undefined || accepts(value) ? "" : complaint);
      if (element.validity.valid) slot.set(value);
    } catch {
      element.setCustomValidity(complaint);
    }
  };
  return element;
}

function choice(values: unknown[], shape: Shape, slot: Slot): HTMLElement {
  const options = values.map((value): [string, unknown] => [label(value), value]);
  const hasDefault = !slot.isRequired && values.includes(shape.schema.default);
  const chosen = slot.value === undefined && hasDefault ? shape.schema.default : slot.value;
  const all: [string, unknown][] = hasDefault ? options : [["not set", undefined], ...options];
  if (options.length <= 3 && options.every(([text]) => text.length <= 10)) {
    return segments(slot.name, slot.isRequired ? options : all, chosen, slot.set);
  }
  const onchange = () => slot.set(all[select.selectedIndex][1]);
  const select = h("select", { class: "input", ariaLabel: slot.name, onchange }, all.map(([text]) => h("option", {}, text)));
  select.selectedIndex = all.findIndex(([, value]) => value === chosen);
  return select;
}

function items(shape: Shape, slot: Slot): HTMLElement {
  const itemShape = shapeOf(shape.schema.items, slot.root);
  const rows = h("div", "items");
  const values = new Map<HTMLElement, unknown>();
  const report = () => slot.set(values.size > 0 || slot.isRequired ? [...values.values()] : undefined);
  const addRow = (value: unknown) => {
    const row = h("div", "item");
    const set = (changed: unknown) => {
      values.set(row, changed === undefined ? blank(itemShape) : changed);
      report();
    };
    const remove = iconButton("close", `Remove from ${slot.name}`, () => {
      values.delete(row);
      row.remove();
      report();
      add.focus();
    });
    fill(row, control(itemShape, { ...slot, name: `${slot.name} item`, value, set, isRequired: true }), remove);
    values.set(row, value);
    add.before(row);
    return row;
  };
  const add = button("add", [icon("plus"), "Add"], () => {
    focusFirst(addRow(blank(itemShape)));
    report();
  });
  add.ariaLabel = `Add to ${slot.name}`;
  rows.append(add);
  if (Array.isArray(slot.value)) slot.value.forEach(addRow);
  else if (slot.isRequired) report();
  return rows;
}

function nested(shape: Shape, slot: Slot): HTMLElement {
  const holder = h("div", { class: "item", role: "group", ariaLabel: slot.name });
  const change = (value: unknown) => {
    show(value);
    focusFirst(holder);
  };
  const show = (value: unknown) => {
    slot.set(value);
    if (value === undefined) return fill(holder, button("add", [icon("plus"), `Set ${slot.name}`], () => change({})));
    const remove = !slot.isRequired && iconButton("close", `Leave out ${slot.name}`, () => change(undefined));
    fill(holder, h("div", "nested", group(shape, { ...slot, value })), remove);
  };
  show(slot.value ?? (slot.isRequired && slot.level <= MOST_OPEN_LEVELS ? {} : undefined));
  return holder;
}

export function focusFirst(within: Element | null): void {
  within?.querySelector<HTMLElement>("textarea, select, input, button")?.focus();
}
