// The audit log: filters, a chart, and the newest records, following the log as it grows.

import * as api from "../api.ts";
import { type Child, fill, h, keyedList } from "../dom.ts";
import { count, duration, messageOf, moment } from "../format.ts";
import { isObject, jsonBlock } from "../json.ts";
import { button, cardHead, empty, note, page, segments, statusBadge } from "../parts.ts";
import { auditWrittenAt, project, watch } from "../state.ts";
import { chart } from "./chart.ts";
import { result, steps } from "./outcome.ts";
import { openWithInput } from "./tool.ts";

const ROWS_AT_ONCE = 100;
const PERIODS: [string, number][] = [["Hour", 3600], ["Day", 86_400], ["Week", 604_800], ["All time", 0]];
const OUTCOMES: [string, boolean][] = [["All calls", false], ["Errors", true]];

function details(record: api.AuditRecord): Child {
  const { id, session, source, decision, input, effects } = record;
  const part = (title: string, content: Child) => h("div", "stack tight", h("h3", {}, title), content);
  const tool = project.value.tools.find(({ name }) => name === record.tool);
  const values: unknown = JSON.parse(input);
  const isWhole = isObject(values) && !("$cut" in values);
  const facts = [source, `decision: ${decision}`, `session ${session}`, `call ${id}`].filter(Boolean);
  return [
    h("div", "pair", part("Input", jsonBlock(input)), record.status !== "started" && part("Result", result(record))),
    effects.length > 0 && part("Effects", h("ol", "steps", steps(effects, []))),
    h(
      "div",
      "record-foot",
      h("p", "facts", facts.map((fact) => h("span", {}, fact))),
      tool && isWhole && button("", "Open with this input", () => openWithInput(tool, input)),
    ),
  ];
}

function recordRow(record: api.AuditRecord): HTMLElement {
  const body = h("div", "record-body stack");
  const summary = h(
    "summary",
    {},
    h("time", { class: "muted", dateTime: record.time, title: record.time }, moment(record.time)),
    h("span", "mono clipped", record.tool),
    h("span", {}, statusBadge(record.status)),
    h("span", "mono clipped muted", (record.error ?? record.input).slice(0, 200)),
    h("span", "figure muted", duration(record.durationMs)),
  );
  return h("details", { class: "record", ontoggle: () => fill(body, details(record)) }, summary, body);
}

export function auditView(tool: string, signal: AbortSignal): HTMLElement {
  const filter = { tool, failed: false, lastSeconds: 0, rows: ROWS_AT_ONCE };
  const [trouble, summary, rows] = [h("div", "stack"), h("section", { class: "card", hidden: true }), h("div", "rows")];
  const showRows = keyedList(rows, recordRow, ({ id, status }) => id + status);
  const none = h("div", { hidden: true }, empty("audit", "No calls to show", "Every call is recorded here, from any client."));
  const more = button("more", "Show earlier calls", () => change({ rows: filter.rows + ROWS_AT_ONCE }));
  more.hidden = true;

  const show = ({ summaries, isPartial, records, hasMore }: api.AuditReport) => {
    const calls = count(summaries.reduce((sum, { calls }) => sum + calls, 0), "call");
    summary.hidden = summaries.length === 0;
    if (summaries.length > 0) {
      fill(summary, cardHead("By tool", h("span", "muted", isPartial ? `the newest ${calls}` : calls)), h("div", "card-body", chart(summaries)));
    }
    fill(trouble);
    showRows(records);
    none.hidden = records.length > 0;
    more.hidden = !hasMore;
  };

  // One request at a time, however fast the log grows.
  let [isLoading, isStale] = [false, false];
  const load = async () => {
    isStale = true;
    if (isLoading) return;
    for (isLoading = true; isStale; ) {
      isStale = false;
      const given = Object.entries(filter).filter(([, value]) => value !== "" && value !== 0);
      const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
      await api.audit(query).then(show, (error) => fill(trouble, note("bad", messageOf(error))));
    }
    isLoading = false;
  };
  const change = (changes: Partial<typeof filter>) => {
    Object.assign(filter, { rows: ROWS_AT_ONCE }, changes);
    load();
  };
  watch([auditWrittenAt], load, signal);

  const name = h("input", { class: "input", type: "search", placeholder: "Tool, or a pattern such as issue_*", ariaLabel: "Tool", value: tool });
  name.oninput = () => change({ tool: name.value.trim() });
  const filters = h(
    "div",
    "filters",
    name,
    segments("Outcome", OUTCOMES, false, (failed) => change({ failed })),
    segments("Period", PERIODS, 0, (lastSeconds) => change({ lastSeconds })),
  );
  const records = h("section", { class: "card", ariaLabel: "Calls" }, rows, none);
  return page("Audit log", "Every call in this project, as it happens. Secrets are masked.", h("div", "stack", filters, trouble, summary, records, more));
}
