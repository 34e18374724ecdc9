// One tool: what it is, its input, and its latest call.

import type { Tool } from "../api.ts";
import { type Child, fill, h } from "../dom.ts";
import { capitalised, moment } from "../format.ts";
import { badge, code, empty, note, type Tone } from "../parts.ts";
import { href, project, running, watch } from "../state.ts";
import { textBlock } from "../text.ts";
import { Editor } from "./editor.ts";
import { Runner } from "./runner.ts";

const PERMISSIONS: Record<Tool["permission"], [string, Tone]> = {
  allow: ["Allowed", "good"],
  ask: ["Asks first", "plain"],
  deny: ["Denied", "bad"],
};

/** Each tool's editor and runner. They outlive the view, so that typed input and running calls survive navigation. */
const panels = new Map<string, { editor: Editor; element: HTMLElement }>();

function panelOf(tool: Tool) {
  let panel = panels.get(tool.name);
  if (!panel) {
    const runner = new Runner(tool.name);
    const editor = new Editor(tool, (json) => runner.run(json));
    running.onChange(() => (editor.runButton.ariaDisabled = String(running.value.includes(tool.name))));
    panel = { editor, element: h("div", "bench", editor.element, runner.element) };
    panels.set(tool.name, panel);
  }
  panel.editor.update(tool);
  return panel;
}

export function openWithInput(tool: Tool, json: string): void {
  panelOf(tool).editor.load(json);
  location.hash = href("tool", tool.name);
}

export function toolView(name: string, signal: AbortSignal): HTMLElement {
  const [head, body] = [h("header", "page-head"), h("div")];
  let shownSave: number | null | undefined;
  const show = () => {
    const { tools, savedAt } = project.value;
    const tool = tools.find((tool) => tool.name === name);
    if (!tool) {
      fill(head);
      return fill(body, missing(name));
    }
    const saved = savedAt[tool.source];
    fill(head, heading(tool, saved, shownSave !== undefined && saved !== shownSave));
    shownSave = saved;
    const { element } = panelOf(tool);
    if (element.parentNode !== body) fill(body, element);
  };
  watch([project], show, signal);
  return h("div", "page", head, body);
}

function heading(tool: Tool, savedAt: number | null | undefined, isFresh: boolean): Child {
  const problems = project.value.problems.filter(({ kind, source }) => kind === "load" && source === tool.source);
  const refusals = project.value.refusals.filter(({ tools }) => tools.includes(tool.name));
  const permission = Object.assign(badge(...PERMISSIONS[tool.permission]), { title: "When a client calls it" });
  return [
    h("div", "title-row", h("h1", "mono", tool.name), tool.title && h("span", "subtitle", tool.title), permission),
    h("p", "lead description", tool.description),
    h(
      "p",
      "facts",
      h("span", "mono", tool.source),
      savedAt ? h("span", isFresh ? "fresh" : "", `saved ${moment(savedAt)}`) : null,
      tool.shadows?.map((source) => h("span", {}, `shadows ${source}`)),
      h("a", { href: href("audit", tool.name) }, "Past calls"),
    ),
    refusals.map(({ summary }) => note("bad", capitalised(summary), " ", h("a", { href: href("problems") }, "See Problems"))),
    problems.map(({ message, servesLastGood }) => {
      const title = servesLastGood ? "The last save did not load. Calls run the version before it." : "Something failed while it loaded.";
      return note("bad", h("strong", {}, title), textBlock(message));
    }),
    tool.warnings?.map((warning) => note("warn", warning)),
  ];
}

function missing(name: string): HTMLElement {
  const problem = project.value.problems.find(({ missingTool }) => missingTool && (name === missingTool || name.startsWith(`${missingTool}_`)));
  if (problem) {
    const title = h("strong", {}, `${problem.source} offers no tool. `);
    return note("bad", title, h("a", { href: href("problems") }, "See Problems"), textBlock(problem.message));
  }
  if (name) return empty("tool", `There is no tool named ${name}`, "It appears here as soon as its file loads.");
  return empty("tool", "No tools yet", "Run ", code("toolhost new hello"), ", or save a file in ", code(".toolhost/tools"), ". It appears here at once.");
}
