// What is not working, as `toolhost list` and `toolhost check` report it.

import type { Problem } from "../api.ts";
import { fill, h } from "../dom.ts";
import { capitalised } from "../format.ts";
import { badge, cardHead, code, empty, note, page, type Tone } from "../parts.ts";
import { project, watch } from "../state.ts";
import { textBlock } from "../text.ts";

const KINDS: Record<Problem["kind"], [string, Tone]> = {
  load: ["Did not load", "bad"],
  store: ["Cannot be used", "bad"],
  audit: ["Cannot be used", "bad"],
  trust: ["Waiting for trust", "warn"],
  unused: ["Has no effect", "warn"],
};

function problemCard({ kind, source, message, servesLastGood }: Problem): HTMLElement {
  const badges = h("span", "badges", servesLastGood && badge("The last good version is serving", "plain"), badge(...KINDS[kind]));
  const remedy = kind === "trust" && h("p", "muted", "This is not in force. To review and accept it, run ", code("toolhost trust"), ".");
  const body = h("div", "card-body stack", textBlock(message), remedy);
  return h("section", { class: "card", ariaLabel: source }, cardHead(h("span", "mono", source), badges), body);
}

export function problemsView(signal: AbortSignal): HTMLElement {
  const body = h("div", "stack");
  const show = () => {
    const { problems, refusals } = project.value;
    const cards = [...refusals.map(({ summary }) => note("bad", capitalised(summary))), ...problems.map(problemCard)];
    fill(body, cards.length > 0 ? cards : empty("problem", "Everything loads", "A file that stops loading appears here when you save it."));
  };
  watch([project], show, signal);
  return page("Problems", "What is not working, and why. Save a fix and it leaves this page.", body);
}
