// Calls, errors and latency for each tool. It is a table, so every figure can also be read.

import type { Summary } from "../api.ts";
import { h } from "../dom.ts";
import { count, duration } from "../format.ts";

/** Quieter tools are listed only if they had errors. */
const BUSIEST_TOOLS = 8;

/** A mark on a track, placed by fractions of its width. */
function mark(className: string, from: number, to = from, text = ""): HTMLElement {
  const element = h("span", className, text);
  element.style.left = `${from * 100}%`;
  if (to > from) element.style.width = `${(to - from) * 100}%`;
  return element;
}

/** Logarithmic, since one tool may take a thousand times as long as the next. */
function latencyScale(summaries: Summary[]) {
  const times = summaries.flatMap(({ medianMs, p95Ms }) => [medianMs, p95Ms]).filter((ms) => ms !== null);
  const powers = times.map((ms) => Math.log10(Math.max(ms, 0.01)));
  const [least, most] = [Math.floor(Math.min(0, ...powers)), Math.ceil(Math.max(2, ...powers))];
  const ticks = Array.from({ length: most - least + 1 }, (_, step) => 10 ** (least + step));
  return { ticks, place: (ms: number) => Math.max(0, Math.log10(ms) - least) / (most - least) };
}

export function chart(all: Summary[]): HTMLElement {
  const summaries = all.filter(({ errors }, rank) => rank < BUSIEST_TOOLS || errors > 0);
  const mostCalls = summaries[0].calls;
  const { ticks, place } = latencyScale(summaries);
  const figure = (text: string, className = "") => h("td", `figure ${className}`, text);

  const rows = summaries.map(({ tool, calls, errors, medianMs, p95Ms }) => {
    const [good, total] = [(calls - errors) / mostCalls, calls / mostCalls];
    const bars = [good > 0 && mark("bar", 0, good), errors > 0 && mark("bar errors", good, total)];
    const spread = medianMs !== null && p95Ms !== null && [mark("spread", place(medianMs), place(p95Ms)), mark("median", place(medianMs))];
    return h(
      "tr",
      {},
      h("th", { scope: "row", class: "mono", title: tool }, tool),
      figure(calls.toLocaleString()),
      figure(errors.toLocaleString(), errors > 0 ? "has-errors" : "muted"),
      h("td", "plot", h("div", "track", bars)),
      [medianMs, p95Ms].map((ms) => figure(ms === null ? "–" : duration(ms))),
      h("td", "plot", h("div", "track", ticks.map((ms) => mark("rule", place(ms))), spread)),
    );
  });

  const heading = (text: string) => h("th", "figure", text);
  const labels = ticks.map((ms) => mark("tick", place(ms), 0, ms < 1000 ? `${Number(ms.toFixed(2))} ms` : `${ms / 1000} s`));
  const axis = h("td", "plot", h("div", { class: "track", ariaHidden: "true" }, labels));
  const head = h("tr", {}, h("th", {}, "Tool"), ["Calls", "Errors"].map(heading), h("td", "plot"), ["Median", "95%"].map(heading), axis);
  const rest = all.length > summaries.length && h("caption", "muted", `and ${count(all.length - summaries.length, "quieter tool")} with no errors`);
  return h("table", { class: "chart", ariaLabel: "Calls, errors and latency for each tool" }, rest, h("thead", {}, head), h("tbody", {}, rows));
}
