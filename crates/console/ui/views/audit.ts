// The audit log: filters, a chart, and the newest records, following the log as it grows.

import * as api from "../api.ts";
import { restore, store } from "../connection.ts";
import { type Child, fill, h, keyedList } from "../dom.ts";
import { count, duration, messageOf, moment } from "../format.ts";
import { button, cardHead, empty, note, page, segments, statusBadge } from "../parts.ts";
import { auditWrittenAt, href, project, watch } from "../state.ts";
import { uncoloured } from "../text.ts";
import { changesCard } from "./changes.ts";
import { chart } from "./chart.ts";
import { cutPart, result, step, valueBlock } from "./outcome.ts";
import { openWithInput } from "./tool.ts";

const ROWS_AT_ONCE = 100;
const PERIODS: [string, number][] = [["Hour", 3600], ["Day", 86_400], ["Week", 604_800], ["All time", 0]];
const OUTCOMES: [string, boolean][] = [["All calls", false], ["Errors", true]];
const NO_FILTER = { tool: "", failed: false, lastSeconds: 0, rows: ROWS_AT_ONCE };

function details(record: api.AuditRecord, signal: AbortSignal): Child {
  const { id, session, source, decision, input, rewrittenInput, effects, waitedMs } = record;
  const part = (title: string, content: Child) => h("div", "stack tight", h("h3", {}, title), content);
  const tool = project.value.tools.find(({ name }) => name === record.tool);
  const isWhole = input.startsWith("{") && !cutPart(input);
  const facts = [source, `decision: ${decision}`, waitedMs !== null && `waited ${duration(waitedMs)} for an answer`, `session ${session}`, `call ${id}`];
  return [
    h(
      "div",
      "pair",
      part("Input", valueBlock(input)),
      rewrittenInput && part("Input after hooks", valueBlock(rewrittenInput)),
      record.status !== "started" && part("Result", result(record)),
    ),
    record.hasChanges && changesCard(id, signal),
    effects.length > 0 && part("Effects", h("ol", "steps", effects.map(step))),
    h(
      "div",
      "record-foot",
      h("p", "facts", facts.map((fact) => fact && h("span", {}, fact))),
      tool && isWhole && button("", "Open with this input", () => openWithInput(tool, input)),
    ),
  ];
}

function recordRow(record: api.AuditRecord, signal: AbortSignal): HTMLElement {
  const body = h("div", "record-body stack");
  const summary = h(
    "summary",
    {},
    h("time", { class: "muted", dateTime: record.time, title: record.time }, moment(record.time)),
    h("span", "mono clipped", record.tool),
    h("span", {}, statusBadge(record.status)),
    h("span", "mono clipped muted", uncoloured((record.error ?? record.input).slice(0, 200))),
    h("span", "figure muted", record.durationMs === null ? "–" : duration(record.durationMs)),
  );
  const element = h("details", { class: "record", ontoggle: () => fill(body, element.open && details(record, signal)) }, summary, body);
  return element;
}

/** The log is searched by pattern. Plain text matches part of a name, in a loaded tool's letter case; quotes match all of it. */
function toolPattern(search: string): string {
  if (search === "" || search.includes("*")) return search;
  if (/^".+"$/.test(search)) return search.slice(1, -1);
  const spellings = project.value.tools.flatMap(({ name }) => {
    const at = name.toLowerCase().indexOf(search.toLowerCase());
    return at < 0 ? [] : [name.slice(at, at + search.length)];
  });
  return `*${spellings.includes(search) ? search : (spellings[0] ?? search)}*`;
}

export function auditView(tool: string, signal: AbortSignal): HTMLElement {
  const filter = { ...NO_FILTER, ...(tool ? { tool: `"${tool}"` } : restore<typeof NO_FILTER>("audit")) };
  store("audit", filter);
  // The stored filter now holds the tool, so that Back does not undo a later change to it.
  history.replaceState(null, "", href("audit"));

  const [trouble, summary, rows] = [h("div", "stack"), h("section", { class: "card", hidden: true }), h("div", "rows")];
  const showRows = keyedList(rows, (record: api.AuditRecord) => recordRow(record, signal), ({ id, status }) => id + status);
  const none = h("div", { hidden: true }, empty("audit", "No calls to show", "Every call is recorded here, from any client."));
  const more = button("more", "Show earlier calls", () => change({ rows: filter.rows + ROWS_AT_ONCE }));
  const newer = button("", "Show new calls", () => load());
  more.hidden = newer.hidden = true;

  const show = ({ summaries, total, isPartial, records, hasMore }: api.AuditReport) => {
    const calls = count(total, filter.failed ? "error" : "call");
    summary.hidden = summaries.length === 0;
    if (summaries.length > 0) {
      fill(summary, cardHead("By tool", h("span", "muted", isPartial ? `the newest ${calls}` : calls)), h("div", "card-body", chart(summaries)));
    }
    fill(trouble);
    showRows(records);
    none.hidden = records.length > 0;
    more.hidden = !hasMore;
    newer.hidden = true;
  };

  // One request at a time, however fast the log grows.
  let [isLoading, isStale, isAskedFor] = [false, false, false];
  const load = async (isLive = false) => {
    isStale = true;
    isAskedFor ||= !isLive;
    if (isLoading) return;
    for (isLoading = true; isStale; ) {
      const mayMoveRows = isAskedFor;
      isStale = isAskedFor = false;
      const given = Object.entries({ ...filter, tool: toolPattern(filter.tool) }).filter(([, value]) => value !== "" && value !== 0);
      try {
        const report = await api.audit(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
        // While a record is open, new calls wait, so that it stays where it is being read.
        if (mayMoveRows || !rows.querySelector(".record[open]")) show(report);
        else newer.hidden = false;
      } catch (error) {
        fill(trouble, note("bad", messageOf(error)));
      }
    }
    isLoading = false;
  };
  const change = (changes: Partial<typeof filter>) => {
    store("audit", Object.assign(filter, { rows: ROWS_AT_ONCE }, changes));
    load();
  };
  watch([auditWrittenAt], () => load(true), signal);
  rows.addEventListener("toggle", () => newer.hidden || load(true), { capture: true });

  const name = h("input", { class: "input", type: "search", placeholder: "Part of a tool's name", ariaLabel: "Tool", value: filter.tool });
  name.oninput = () => change({ tool: name.value.trim() });
  const filters = h(
    "div",
    "filters",
    name,
    segments("Outcome", OUTCOMES, filter.failed, (failed) => change({ failed })),
    segments("Period", PERIODS, filter.lastSeconds, (lastSeconds) => change({ lastSeconds })),
  );
  const records = h("section", { class: "card", ariaLabel: "Calls" }, rows, none);
  const content = h("div", "stack", filters, trouble, summary, records, more);
  return page("Audit log", "Every call in this project, as it happens. Secrets are masked.", content, h("div", "floating", newer));
}
