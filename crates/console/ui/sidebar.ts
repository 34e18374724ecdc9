// The project's name, the views, and the tools.

import type { Tool } from "./api.ts";
import { store } from "./connection.ts";
import { type Child, fill, h, keyedList } from "./dom.ts";
import { lastPart } from "./format.ts";
import { icon, type IconName } from "./icons.ts";
import { showShortcuts } from "./keys.ts";
import { iconButton } from "./parts.ts";
import { approvals, href, isConnected, project, questions, route, running, watch } from "./state.ts";

export const waitingCount = () => approvals.value.length + questions.value.length;

function viewLink(view: string, name: IconName, label: string, tally?: HTMLElement): HTMLElement {
  return h("a", { class: "link", href: href(view) }, icon(name), h("span", "clipped", label), tally);
}

function views(): HTMLElement {
  const [waiting, problems] = [h("span", "tally warn"), h("span", "tally bad")];
  watch([approvals, questions, project], () => {
    fill(waiting, String(waitingCount() || ""));
    fill(problems, String(project.value.problems.length || ""));
  });
  const links = [
    viewLink("approvals", "approvals", "Approvals", waiting),
    viewLink("grants", "grants", "Grants"),
    viewLink("audit", "audit", "Audit log"),
    viewLink("problems", "problem", "Problems", problems),
  ];
  watch([route], () => links.forEach((link) => markCurrent(link, href(route.value[0]))));
  return h("nav", { class: "links", ariaLabel: "Views" }, links);
}

function markCurrent(link: Element, current: string): void {
  link.ariaCurrent = link.getAttribute("href") === current ? "page" : null;
}

type ToolLink = Pick<Tool, "name" | "permission"> & { isBroken: boolean; isRunning: boolean };

function toolLink({ name, permission, isBroken, isRunning }: ToolLink): HTMLElement {
  const mark = (className: string, title: string) => h("span", { class: className, role: "img", title });
  const flag = isRunning ? mark("flag busy", "Running") : isBroken && mark("flag", "Its file did not load");
  return h("a", { class: `link ${permission}`, href: href("tool", name) }, h("span", "mono clipped", name), flag);
}

function tools(): Child {
  const list = h("nav", { class: "links tool-list", ariaLabel: "Tools" });
  const [total, showLinks] = [h("span"), keyedList(list, toolLink)];
  const finder = h("input", { class: "input", type: "search", placeholder: "Find a tool", ariaLabel: "Find a tool" });
  const show = () => {
    const { tools, problems } = project.value;
    const wanted = finder.value.trim().toLowerCase();
    const has = (text: string) => text.toLowerCase().includes(wanted);
    const found = [...tools.filter(({ name }) => has(name)), ...tools.filter((tool) => !has(tool.name) && has(tool.description))];
    const links = found.map(({ name, permission, source }): ToolLink => {
      const isBroken = problems.some((problem) => problem.kind === "load" && problem.source === source);
      return { name, permission, isBroken, isRunning: running.value.includes(name) };
    });
    const missing = new Set(problems.flatMap(({ missingTool: name }) => (name && has(name) && !tools.some((tool) => tool.name === name) ? [name] : [])));
    showLinks([...links, ...[...missing].map((name): ToolLink => ({ name, permission: "ask", isBroken: true, isRunning: false }))]);
    fill(total, wanted ? `${found.length} of ${tools.length}` : String(tools.length));
    for (const link of list.children) markCurrent(link, href(...route.value));
  };
  watch([project, route, running], show);
  route.onChange(() => list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" }));

  finder.oninput = show;
  finder.onkeydown = (event) => {
    const first = list.querySelector("a");
    if (!first || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
    event.preventDefault();
    first.focus();
    if (event.key === "ArrowDown") return;
    finder.value = "";
    show();
    first.click();
  };
  list.onkeydown = (event) => {
    const { nextElementSibling: next, previousElementSibling: previous } = event.target as HTMLElement;
    const target = { ArrowDown: next, ArrowUp: previous ?? finder }[event.key];
    if (!(target instanceof HTMLElement)) return;
    event.preventDefault();
    target.focus();
  };
  return [h("h2", "section-name", "Tools", total), h("div", "finder", icon("search"), finder, h("kbd", {}, "/")), list];
}

/** The page follows the system's theme until this is pressed. */
function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  store("theme", dataset.theme);
}

export function sidebar(): HTMLElement {
  const { root } = project.value;
  const brand = h("div", "brand", h("img", { src: "icon.svg", alt: "" }), h("div", "clipped", h("strong", {}, "toolhost"), h("span", { title: root }, lastPart(root))));
  const connection = h("span");
  watch([isConnected], () => fill(connection, h("span", `connection ${isConnected.value ? "good" : "bad"}`, isConnected.value ? "Watching for saves" : "Stopped")));
  const foot = h("footer", {}, connection, iconButton("keyboard", "Keyboard shortcuts", showShortcuts), iconButton("theme", "Switch theme", switchTheme));
  return h("aside", "sidebar", brand, views(), tools(), foot);
}
