// A question for the person: a permission prompt, or a tool's own form.

import type * as api from "../api.ts";
import { answer } from "../connection.ts";
import { type Child, h } from "../dom.ts";
import { toDraft } from "../form/draft.ts";
import { type Schema, SchemaForm } from "../form/form.tsx";
import { icon } from "../icons.ts";
import { isObject } from "../json.ts";
import { button } from "../parts.ts";
import { questions } from "../state.ts";

const LOOKS: Record<string, string> = { once: "primary", deny: "danger", never: "danger" };
/** CSS classes by the prefix of a prompt's line: a needed permission, or text quoted from the tool. */
const LINE_LOOKS: Record<string, string> = { "  - ": "question-need", "  > ": "question-quote" };
const drafts = new WeakMap<api.Question, unknown>();

/** The card takes the focus, not one of its buttons, so that a keystroke meant for something else cannot answer it. */
function card(label: string, ...content: Child[]): HTMLElement {
  return h("section", { class: "question", tabIndex: -1, role: "group", ariaLabel: label }, content);
}

export function promptCard(
  { text, choices }: { text: string; choices: api.Choice[] },
  status: string,
  choose: (choice: api.Choice) => unknown,
): HTMLElement {
  const [first, ...others] = text.split("\n");
  // The second half of a double click could land on the card that has taken this one's place.
  const buttons = choices.map((choice) => button(LOOKS[choice.name] ?? "", choice.label, (event) => event.detail < 2 && choose(choice)));
  return card(
    "Permission request",
    h("p", "question-status", icon("approvals"), status),
    h("p", "question-title", first),
    others.map((line) => (LINE_LOOKS[line.slice(0, 4)] ? h("p", LINE_LOOKS[line.slice(0, 4)], line.slice(4)) : h("p", {}, line))),
    h("div", "actions choices", buttons),
  );
}

export function questionCard(question: api.Question): HTMLElement {
  const reply = (value: unknown) => {
    answer(question.id, value);
    questions.value = questions.value.filter((open) => open !== question);
  };
  if (question.type === "prompt") return promptCard(question, "The call is waiting for you", ({ name }) => reply(name));

  // The same question may be drawn again in another view, with what was typed so far.
  const fields = new SchemaForm({ checksSchema: true, onChange: () => drafts.set(question, fields.draft) });
  fields.show(question.schema, drafts.get(question) ?? defaultsOf(question.schema));
  const send = button("primary", "Send", () => fields.check() && reply({ action: "accept", content: fields.value }));
  const onsubmit = (event: Event) => {
    event.preventDefault();
    send.click();
  };
  const form = h("form", { onsubmit }, fields.element, h("div", "actions", send, button("", "Decline", () => reply({ action: "decline" }))));
  return card("Question from the tool", h("p", "question-status", icon("tool"), "The tool asks"), h("p", "question-title", question.text), form);
}

/**
 * The schema's defaults as a draft. MCP expects the client to send them, so they are entered and not only shown as
 * hints.
 */
function defaultsOf({ properties = {} }: Schema): unknown {
  return toDraft(Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, isObject(field) ? field.default : undefined])));
}
