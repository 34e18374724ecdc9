// The files that a call changed, as a diff, and the button that puts them back.

import * as api from "../api.ts";
import { type Child, fill, h } from "../dom.ts";
import { count, messageOf } from "../format.ts";
import { badge, button, cardHead, note, type Tone } from "../parts.ts";
import { auditWrittenAt, route } from "../state.ts";
import { cutNotice } from "../text.ts";

/** With more files than this, each starts folded. */
const MAX_OPEN_FILES = 5;
const MAX_FILES = 500;
const MAX_LINES = 2000;
const KINDS: Record<api.FileDiff["kind"], [string, Tone]> = { created: ["Created", "good"], modified: ["Changed", "plain"], removed: ["Removed", "bad"] };
const LINE_LOOKS: Record<string, string> = { "+": "added", "-": "removed", "@": "muted", "\\": "muted" };
const NO_TEXT = {
  unchanged: "",
  binary: "A binary file",
  notShown: "Too large to show, or not saved",
  withheld: "Not shown, since reading it needs a grant",
};

function content({ body, oldMode, newMode }: api.FileDiff, call: string): Child {
  const mode = oldMode !== null && newMode !== null && oldMode !== newMode && h("p", "muted", `Mode ${oldMode.toString(8)} became ${newMode.toString(8)}`);
  if (body.type !== "text") return [mode, NO_TEXT[body.type] && h("p", "muted", NO_TEXT[body.type])];
  const lines = body.hunks.replace(/\n$/, "").split("\n");
  return [
    mode,
    lines.length > MAX_LINES && cutNotice(`Cut short: toolhost diff ${call} shows all ${count(lines.length, "line")}.`),
    h("pre", "code diff", lines.slice(0, MAX_LINES).map((line) => h("span", LINE_LOOKS[line[0]] ?? "", `${line}\n`))),
  ];
}

function fileRow(file: api.FileDiff, { call, files }: api.Diff): HTMLElement {
  const body = h("div", "stack tight");
  const summary = h("summary", {}, h("span", "mono", file.path), badge(...KINDS[file.kind]));
  return h("details", { class: "change", open: files.length <= MAX_OPEN_FILES, ontoggle: () => fill(body, content(file, call)) }, summary, body);
}

/** `call` is the id of an audit record that lists changes. The card keeps up to date until `signal`. */
export function changesCard(call: string, signal: AbortSignal): HTMLElement {
  const [status, action, failure, body] = [h("div", { class: "run-status", role: "status" }), h("div"), h("div", "stack"), h("div", "stack tight")];
  const showFailure = (error: unknown) => fill(failure, note("bad", messageOf(error)));

  let shown: api.Diff | undefined;
  const show = (diff: api.Diff) => {
    const { files, undoneBy, notCovered } = diff;
    if (shown?.undoneBy === undoneBy) return;
    shown = diff;
    // Undoing the undo brings the changes back.
    const press = async (event: MouseEvent) => {
      if (event.detail > 1) return;
      fill(failure);
      await api.undo(undoneBy ?? call).catch(showFailure);
      await load();
      action.querySelector("button")?.focus();
    };
    fill(status, undoneBy && badge("Undone", "warn"), h("span", "muted", count(files.length, "path")));
    fill(action, files.length > 0 && button("", undoneBy ? "Redo" : "Undo", press));
    fill(
      body,
      files.length > MAX_FILES && cutNotice(`Cut short: toolhost diff ${call} shows every path.`),
      files.slice(0, MAX_FILES).map((file) => fileRow(file, diff)),
      notCovered.length > 0 && note("warn", h("strong", {}, "Undo does not cover"), notCovered.map((line) => `\n${line}`)),
    );
  };
  const load = () => api.diff(call).then(show, showFailure);
  const card = h("section", { class: "card", ariaLabel: "Changes" }, cardHead("Changes", status, action), h("div", "card-body stack", failure, body));
  // An undo from the command line is audited too.
  auditWrittenAt.onChange(() => card.isConnected && load(), signal);
  route.onChange(() => setTimeout(() => card.isConnected && load()), signal);
  load();
  return card;
}
