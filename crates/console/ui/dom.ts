// DOM helpers for everything but the form, which uses React. Strings become text nodes, never markup.

export type Child = Node | string | false | null | undefined | Child[];

type Properties<E> = Partial<Omit<E, "style">> & { class?: string };

/** Control codes, and the marks that would reorder the text around them. */
const UNPRINTABLE = /[^\P{Cc}\t\n\r]|[\u202a-\u202e\u2066-\u2069]/gu;

export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);
}

function nodes(child: Child): (Node | string)[] {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (typeof child !== "string") return child ? [child] : [];
  return [printable(child)];
}

/** An element. A string in place of the properties is its class. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: string | Properties<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  const { class: className, ...others } = typeof properties === "string" ? { class: properties } : properties;
  if (className) element.className = className;
  fill(element, children);
  return Object.assign(element, others);
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren();
  for (const node of nodes(children)) element.append(node);
}

/**
 * Gives a function that shows a list in `parent`. An item that has not changed keeps its element, and so its focus
 * and whatever was typed or unfolded in it.
 */
export function keyedList<T>(parent: Element, render: (item: T) => Element, key: (item: T) => unknown = JSON.stringify) {
  let shown = new Map<unknown, Element>();
  return (items: T[]): void => {
    const next = new Map(items.map((item) => [key(item), shown.get(key(item)) ?? render(item)]));
    for (const [known, element] of shown) if (!next.has(known)) element.remove();
    let place = parent.firstElementChild;
    for (const element of next.values()) {
      if (element === place) place = place.nextElementSibling;
      else parent.insertBefore(element, place);
    }
    shown = next;
  };
}

/** Focuses the first visible text box, where typing is most likely meant to go, or else the first other control. */
export function focusFirst(within: Element | null): void {
  const controls = ["textarea", "select, input, button"].flatMap((kinds) => [...(within?.querySelectorAll<HTMLElement>(kinds) ?? [])]);
  controls.find((control) => control.checkVisibility())?.focus();
}

export function isTextField(element: Element | null): boolean {
  return element?.matches("textarea, select, input:not([type=radio])") ?? false;
}

let ids = 0;

export function uniqueId(): string {
  return `id${++ids}`;
}
