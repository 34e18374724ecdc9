// Keyboard shortcuts. None of them answers a permission request.

import { focusFirst, h, isTextField } from "./dom.ts";
import { button, dialog } from "./parts.ts";
import { href } from "./state.ts";

export const RUN_KEYS = navigator.platform.startsWith("Mac") ? "⌘ ↵" : "Ctrl ↵";

const open = (view: string) => () => (location.hash = href(view));

function stepThroughTools(by: number): void {
  const links = [...document.querySelectorAll<HTMLElement>(".tool-list a")];
  const current = links.findIndex((link) => link.ariaCurrent === "page");
  links[current < 0 ? 0 : current + by]?.click();
}

/** These work outside a text field. */
const SHORTCUTS: [key: string, meaning: string, action: () => void][] = [
  ["/", "Find a tool", () => focusFirst(document.querySelector(".finder"))],
  ["j", "Next tool", () => stepThroughTools(1)],
  ["k", "Previous tool", () => stepThroughTools(-1)],
  ["i", "Edit the input", () => focusFirst(document.querySelector(".arguments"))],
  ["a", "Approvals", open("approvals")],
  ["g", "Grants", open("grants")],
  ["l", "Audit log", open("audit")],
  ["p", "Problems", open("problems")],
  ["?", "This list", showShortcuts],
];

export function showShortcuts(): void {
  const all = [[RUN_KEYS, "Run the tool"], ["Shift ↵", "New line in a field"], ["Esc", "Leave a field, or go to a request"], ...SHORTCUTS] as const;
  const list = h("dl", "shortcuts", all.map(([key, meaning]) => [h("dt", {}, meaning), h("dd", {}, h("kbd", {}, key))]));
  const element = dialog("Keyboard shortcuts", list, h("div", "actions", button("", "Close", () => element.close())));
}

export function onKeyDown(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (target.closest("dialog") || event.isComposing || event.altKey) return;
  if (event.ctrlKey || event.metaKey) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    (target.closest("form") ?? document.querySelector<HTMLFormElement>(".editor"))?.requestSubmit();
  } else if (event.key === "Escape") {
    target.blur();
    document.querySelector<HTMLElement>(".question")?.focus();
  } else if (!isTextField(target) && !target.closest(".question, .schema-form")) {
    const shortcut = SHORTCUTS.find(([key]) => key === event.key);
    if (shortcut) event.preventDefault();
    shortcut?.[2]();
  }
}
