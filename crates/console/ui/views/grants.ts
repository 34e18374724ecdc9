// What each file and server may do, where that came from, and taking it back.

import * as api from "../api.ts";
import { fill, h, keyedList } from "../dom.ts";
import { icon, type IconName } from "../icons.ts";
import { badge, button, cardHead, confirmed, empty, note, page, toast } from "../parts.ts";
import { project, watch } from "../state.ts";

const ICONS: Record<string, IconName> = {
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

const STATES = { inUse: "", notLoaded: "Not loaded", deleted: "Deleted: a new file of this name would get these" };

export function grantsView(signal: AbortSignal): HTMLElement {
  const [trouble, outcome, cards] = [h("div", "stack"), h("div", { class: "stack pinned", role: "alert" }), h("div", "stack")];
  const none = empty("grants", "Nothing has been granted", "Tools can read the project. Anything more is asked for, and kept here if you say “always”.");

  const revoke = async ({ source, rows }: api.Holder, grant: api.Grant) => {
    const others = rows.filter((row) => row !== grant && row.answer === grant.answer).map(({ text }) => `“${text}”`);
    const warning = grant.isForAllTools ? "You gave this answer for every tool in this project, and they all lose it." : others.length > 0 && `The same answer gave ${others.join(", ")}.`;
    if (warning && !(await confirmed(`Revoke “${grant.text}”?`, warning, "Revoke"))) return;
    const remaining = await api.revoke(source, grant);
    fill(outcome, remaining.length > 0 && note("warn", h("strong", {}, `That answer is forgotten, but nothing changes for ${source}:`), remaining.map((line) => `\n${line}`)));
    if (remaining.length === 0) toast(`Revoked: ${grant.text}`);
  };
  const showCards = keyedList(cards, (holder: api.Holder) => holderCard(holder, (grant) => revoke(holder, grant)));
  const show = () => {
    const damaged = project.value.problems.filter(({ kind }) => kind === "store");
    fill(trouble, damaged.map(({ message }) => note("bad", h("strong", {}, "Your answers cannot be shown, and every call is refused.\n"), message)));
    showCards(project.value.holders);
    none.hidden = project.value.holders.length + damaged.length > 0;
  };
  watch([project], show, signal);
  const lead = "What each tool may do without asking. A grant from a configuration file is changed in that file.";
  return page("Grants", lead, h("div", "stack", trouble, outcome, cards), none);
}

function holderCard({ source, state, tools, rows }: api.Holder, revoke: (grant: api.Grant) => Promise<void>): HTMLElement {
  const row = (grant: api.Grant) => {
    const { kind, text, origin, answer } = grant;
    // The second half of a double click would land on the next row.
    const action = answer && Object.assign(button("quiet danger", "Revoke", (event) => event.detail < 2 && revoke(grant)), { ariaLabel: `Revoke ${text}` });
    return h("li", `grant ${kind}`, icon(ICONS[kind] ?? "tool"), h("span", {}, text), h("span", "grant-origin", origin), h("span", {}, action));
  };
  const title = h("span", "mono", tools.join(", ") || (source === "*" ? "Every tool" : source));
  const head = cardHead(title, tools.length > 0 && h("span", "mono muted", source), STATES[state] && badge(STATES[state], "warn"));
  return h("section", { class: "card", ariaLabel: source }, head, h("ul", "rows", rows.map(row)));
}
