// Small pieces that several views share.

import type { Status } from "./api.ts";
import { type Child, h, uniqueId } from "./dom.ts";
import { messageOf } from "./format.ts";
import { icon, type IconName } from "./icons.ts";

export type Tone = "good" | "warn" | "bad" | "plain";

const STATUSES: Record<Status, [label: string, Tone]> = {
  ok: ["OK", "good"],
  started: ["Unfinished", "plain"],
  failed: ["Failed", "bad"],
  invalid: ["Invalid", "warn"],
  refused: ["Refused", "warn"],
  timed_out: ["Timed out", "bad"],
  cancelled: ["Cancelled", "plain"],
};

export function badge(label: string, tone: Tone): HTMLElement {
  return h("span", `badge ${tone}`, label);
}

export function statusBadge(status: Status): HTMLElement {
  return badge(...STATUSES[status]);
}

export function page(title: string, lead: Child, ...content: Child[]): HTMLElement {
  return h("div", "page", h("header", "page-head", h("h1", {}, title), h("p", "lead", lead)), content);
}

export function cardHead(title: Child, ...others: Child[]): HTMLElement {
  return h("header", "card-head", h("h2", {}, title), others);
}

export function empty(name: IconName, title: string, ...text: Child[]): HTMLElement {
  return h("div", "empty", h("span", "empty-icon", icon(name)), h("strong", {}, title), h("p", {}, text));
}

export function note(tone: Tone, ...content: Child[]): HTMLElement {
  return h("div", `note ${tone}`, icon("problem"), h("div", {}, content));
}

export function code(text: string): HTMLElement {
  return h("code", {}, text);
}

/** If the action fails, a toast says why. */
export function button(className: string, label: Child, action: (event: MouseEvent) => unknown): HTMLButtonElement {
  const onclick = async (event: MouseEvent) => {
    try {
      await action(event);
    } catch (error) {
      toast(messageOf(error));
    }
  };
  return h("button", { type: "button", class: `button ${className}`, onclick }, label);
}

export function iconButton(name: IconName, label: string, action: () => unknown): HTMLButtonElement {
  return Object.assign(button("quiet square", icon(name), action), { title: label, ariaLabel: label });
}

export function copyButton(label: string, text: () => string): HTMLButtonElement {
  return button("quiet", label, () => navigator.clipboard.writeText(text()).then(() => toast("Copied")));
}

/** One of a few, as radio buttons, so that the arrow keys move between them. */
export function segments<T>(label: string, options: [string, T][], chosen: T, choose: (value: T) => void): HTMLElement {
  const name = uniqueId();
  const radios = options.map(([text, value]) =>
    h("label", {}, h("input", { type: "radio", name, checked: value === chosen, onchange: () => choose(value) }), text),
  );
  return h("div", { class: "segments", role: "radiogroup", ariaLabel: label }, radios);
}

export const toasts = h("div", { class: "toasts", role: "status" });

export function toast(message: string): void {
  toasts.replaceChildren(h("div", { class: "toast", onanimationend: () => toasts.replaceChildren() }, message));
}

export function dialog(title: string, ...content: Child[]): HTMLDialogElement {
  const element = h("dialog", { ariaLabel: title, onclose: () => element.remove() }, h("h2", {}, title), content);
  document.body.append(element);
  element.showModal();
  return element;
}

export function confirmed(title: string, text: string, action: string): Promise<boolean> {
  const actions = [button("", "Cancel", () => element.close()), button("danger", action, () => element.close("yes"))];
  const element = dialog(title, h("p", {}, text), h("div", "actions", actions));
  return new Promise((resolve) => element.addEventListener("close", () => resolve(element.returnValue === "yes")));
}
