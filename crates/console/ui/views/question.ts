// A question for the person: a permission prompt, or a tool's own form.

import * as api from "../api.ts";
import { type Child, h } from "../dom.ts";
import { fields } from "../form/fields.ts";
import { icon } from "../icons.ts";
import { button } from "../parts.ts";
import { questions } from "../state.ts";

const LOOKS = { once: "primary", always: "", folder: "", deny: "danger" };

/** The card takes the focus, not one of its buttons, so that a key already on its way answers nothing. */
function card(label: string, ...content: Child[]): HTMLElement {
  return h("section", { class: "question", tabIndex: -1, role: "group", ariaLabel: label }, content);
}

export function promptCard(
  { text, choices }: { text: string; choices: api.Choice[] },
  status: string,
  choose: (choice: api.Choice) => Promise<unknown>,
): HTMLElement {
  const [first, ...others] = text.split("\n");
  // The second half of a double click could land on the card that has taken this one's place.
  const buttons = choices.map((choice) => button(LOOKS[choice.name], choice.label, (event) => event.detail < 2 && choose(choice)));
  return card(
    "Permission request",
    h("p", "question-status", icon("approvals"), status),
    h("p", "question-title", first),
    others.map((line) => (line.startsWith("  - ") ? h("p", "question-need", line.slice(4)) : h("p", {}, line))),
    h("div", "actions", buttons),
  );
}

export function questionCard(question: api.Question): HTMLElement {
  const answer = async (value: unknown) => {
    await api.answer(question.id, value);
    questions.value = questions.value.filter((open) => open !== question);
  };
  if (question.type === "prompt") return promptCard(question, "The call is waiting for you", ({ name }) => answer(name));

  let content = {};
  const send = button("primary", "Send", () => form.reportValidity() && answer({ action: "accept", content }));
  const onsubmit = (event: Event) => {
    event.preventDefault();
    send.click();
  };
  const actions = h("div", "actions", send, button("", "Decline", () => answer({ action: "decline" })));
  const form: HTMLFormElement = h("form", { onsubmit }, fields(question.schema, {}, (values) => (content = values)), actions);
  return card("Question from the tool", h("p", "question-status", icon("tool"), "The tool asks"), h("p", "question-title", question.text), form);
}
