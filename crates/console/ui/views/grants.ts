// What each file and server may do, where that came from, and taking it back.

import * as api from "../api.ts";
import { h, keyedList } from "../dom.ts";
import { icon, type IconName } from "../icons.ts";
import { button, cardHead, confirmed, empty, page, toast } from "../parts.ts";
import { project, watch } from "../state.ts";

const ICONS: Record<api.Grant["kind"], IconName> = {
  call: "play",
  ask: "approvals",
  deny: "close",
  read: "file",
  write: "pencil",
  net: "globe",
  run: "terminal",
  unconfined: "problem",
  env: "variable",
  secret: "grants",
};

function grantRow(source: string, grant: api.Grant): HTMLElement {
  const { kind, text, origin, revocation } = grant;
  const revoke = async (event: MouseEvent) => {
    // The second half of a double click would land on the next row.
    if (event.detail > 1) return;
    if (revocation?.warning && !(await confirmed(`Revoke “${text}”?`, revocation.warning, "Revoke"))) return;
    await api.revoke(source, grant);
    toast(`Revoked: ${text}`);
  };
  const action = revocation && Object.assign(button("quiet danger", "Revoke", revoke), { ariaLabel: `Revoke ${text}` });
  return h("li", `grant ${kind}`, icon(ICONS[kind]), h("span", {}, text), h("span", "grant-origin", origin), h("span", {}, action));
}

function holderCard({ source, tools, grants }: api.Holder): HTMLElement {
  const head = cardHead(h("span", "mono", tools.join(", ") || source), tools.length > 0 && h("span", "mono muted", source));
  return h("section", { class: "card", ariaLabel: source }, head, h("ul", "rows", grants.map((grant) => grantRow(source, grant))));
}

export function grantsView(signal: AbortSignal): HTMLElement {
  const cards = h("div", "stack");
  const none = empty("grants", "Nothing has been granted", "Tools can read the project. Anything more is asked for, and kept here if you say “always”.");
  const showCards = keyedList(cards, holderCard);
  const show = () => {
    showCards(project.value.holders);
    none.hidden = project.value.holders.length > 0;
  };
  watch([project], show, signal);
  return page("Grants", "What each tool may do without asking. A grant from a configuration file is changed in that file.", cards, none);
}
