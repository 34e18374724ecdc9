// Files, configuration and servers that are not working, and what waits for trust.

import { fill, h } from "../dom.ts";
import { textBlock } from "../text.ts";
import { badge, cardHead, code, empty, page } from "../parts.ts";
import { project, watch } from "../state.ts";

export function problemsView(signal: AbortSignal): HTMLElement {
  const body = h("div", "stack");
  const show = () => {
    const { errors, untrusted, tools } = project.value;
    const cards = errors.map(({ source, message }) => {
      const isServing = tools.some((tool) => tool.source === source);
      const head = cardHead(h("span", "mono", source), isServing && badge("The last good version is serving", "plain"));
      return h("section", "card", head, h("div", "card-body", textBlock(message, "frame")));
    });
    if (untrusted.length > 0) {
      const remedy = h("p", "muted", "None of this is in force. To review and accept it, run ", code("toolhost trust"), ".");
      cards.push(h("section", "card", cardHead("Waiting for trust"), h("div", "card-body stack", remedy, textBlock(untrusted.join("\n")))));
    }
    fill(body, cards.length > 0 ? cards : empty("problem", "Everything loads", "A file that stops loading appears here when you save it."));
  };
  watch([project], show, signal);
  return page("Problems", "What did not load, and why. Save a fix and it leaves this page.", body);
}
