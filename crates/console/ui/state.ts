// The page's observable state. A view watches it until the view's abort signal fires.

import type { Approval, Project, Question } from "./api.ts";

export class Watched<T> {
  #value: T;
  #changes = new EventTarget();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set value(value: T) {
    this.#value = value;
    this.#changes.dispatchEvent(new Event("change"));
  }

  onChange(listener: () => void, signal?: AbortSignal): void {
    this.#changes.addEventListener("change", listener, { signal });
  }
}

/** Runs `show` now, and again whenever one of `sources` changes. */
export function watch(sources: Pick<Watched<unknown>, "onChange">[], show: () => void, signal?: AbortSignal): void {
  for (const source of sources) source.onChange(show, signal);
  show();
}

export const project = new Watched<Project>({ root: "", command: "", tools: [], problems: [], refusals: [], savedAt: {}, holders: [] });
/** Permission requests from this project's other hosts. */
export const approvals = new Watched<Approval[]>([]);
/** Questions from this page's own calls. */
export const questions = new Watched<Question[]>([]);
/** The tools that this page is calling. */
export const running = new Watched<string[]>([]);
export const auditWrittenAt = new Watched<number | null>(null);
export const isConnected = new Watched(true);
/** The current view's name, and its subject, such as a tool's name. */
export const route = new Watched(readRoute());

function readRoute(): [view: string, subject: string] {
  const [first = ["", ""]] = new URLSearchParams(location.hash.slice(1));
  return first;
}

export function href(view: string, subject?: string): string {
  return subject ? `#${view}=${encodeURIComponent(subject)}` : `#${view}`;
}

addEventListener("hashchange", () => (route.value = readRoute()));
