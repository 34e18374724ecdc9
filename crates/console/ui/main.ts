// The page's entry point: connects to the host, and shows the view that the address names.

import { connect, restore, store } from "./connection.ts";
import { fill, h } from "./dom.ts";
import { lastPart } from "./format.ts";
import { onKeyDown } from "./keys.ts";
import { code, toasts } from "./parts.ts";
import { sidebar, waitingCount } from "./sidebar.ts";
import { approvals, href, isConnected, project, questions, route, watch } from "./state.ts";
import { approvalsView } from "./views/approvals.ts";
import { auditView } from "./views/audit.ts";
import { grantsView } from "./views/grants.ts";
import { problemsView } from "./views/problems.ts";
import { toolView } from "./views/tool.ts";

function viewOf([view, subject]: [string, string], signal: AbortSignal): HTMLElement {
  switch (view) {
    case "approvals":
      return approvalsView(signal);
    case "grants":
      return grantsView(signal);
    case "audit":
      return auditView(subject, signal);
    case "problems":
      return problemsView(signal);
    default:
      return toolView(subject, signal);
  }
}

await connect();
document.documentElement.dataset.theme = restore("theme") ?? "";

const main = h("main", { tabIndex: -1 });
let shown = new AbortController();
watch([route], () => {
  shown.abort();
  shown = new AbortController();
  fill(main, viewOf(route.value, shown.signal));
  if (route.value[0]) store("view", location.hash);
  main.scrollTop = 0;
  // So that Tab goes on in the view, and not through the rest of the sidebar.
  main.focus();
});

watch([project, route], () => {
  const { tools, problems } = project.value;
  const first = tools.length > 0 ? href("tool", tools[0].name) : problems.length > 0 && href("problems");
  const start = !route.value[0] && (restore<string>("view") ?? first);
  if (start) location.replace(start);
});

watch([approvals, questions], () => {
  document.title = `${waitingCount() ? `(${waitingCount()}) ` : ""}${lastPart(project.value.root)} · toolhost`;
});

const stopped = h("p", { class: "stopped", role: "alert" }, "The console has stopped. Run ", code("toolhost dev"), " and open the new address.");
watch([isConnected], () => (stopped.hidden = isConnected.value));

addEventListener("keydown", onKeyDown);
fill(document.body, sidebar(), main, stopped, toasts);
