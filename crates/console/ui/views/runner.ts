// Makes a tool's calls and shows the latest: its questions, its result, its timeline and its changes.

import type { CallEvent, Outcome, Question } from "../api.ts";
import { call } from "../connection.ts";
import { fill, h, isTextField, keyedList } from "../dom.ts";
import { duration, messageOf } from "../format.ts";
import { RUN_KEYS } from "../keys.ts";
import { badge, button, cardHead, copyButton, empty, statusBadge, toast } from "../parts.ts";
import { questions, running } from "../state.ts";
import { changesCard } from "./changes.ts";
import { result, resultText, step } from "./outcome.ts";
import { questionCard } from "./question.ts";

export class Runner {
  readonly element: HTMLElement;
  #tool: string;
  #status = h("div", { class: "run-status", role: "status" });
  #action = h("div");
  #body = h("div", "card-body stack", empty("play", "No call yet", "Fill in the input and press ", h("kbd", {}, RUN_KEYS)));
  #result = h("section", { class: "card", ariaLabel: "Result" }, cardHead("Result", this.#status, this.#action), this.#body);
  #steps = h("ol", "steps card-body");
  #timeline = h("section", { class: "card", ariaLabel: "Timeline", hidden: true }, cardHead("Timeline"), this.#steps);
  #changes = h("div", "stack");
  #changesShown = new AbortController();
  #asked = new Set<Question>();

  constructor(tool: string) {
    this.#tool = tool;
    const cards = h("div", "stack");
    const show = keyedList(cards, questionCard);
    questions.onChange(() => show(questions.value.filter((question) => this.#asked.has(question))));
    this.element = h("div", "stack", cards, this.#result, this.#changes, this.#timeline);
  }

  run(json: string): void {
    if (running.value.includes(this.#tool)) return;
    const focused = document.activeElement;
    const [bar, message] = [h("progress", { ariaLabel: "Progress" }), h("p", "muted")];
    const follow = (event: CallEvent) => {
      switch (event.type) {
        case "progress":
          if (event.total && event.progress !== null) bar.value = event.progress / event.total;
          return fill(message, event.message);
        case "log":
        case "effect":
          return this.#addStep(step(event));
        case "done":
          this.#finish(event);
          if (document.activeElement === document.body && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
          return;
        default:
          return this.#ask(event);
      }
    };
    try {
      fill(this.#action, button("quiet", "Cancel", call(this.#tool, json, follow)));
    } catch (error) {
      return toast(messageOf(error));
    }
    running.value = [...running.value, this.#tool];
    this.#result.ariaBusy = "true";
    fill(this.#status, badge("Running", "plain"));
    fill(this.#body, h("div", "running", bar, message));
    fill(this.#changes);
    this.#changesShown.abort();
    this.#changesShown = new AbortController();
    fill(this.#steps);
    this.#timeline.hidden = true;
    // In a narrow window the result lies below the form.
    this.#result.scrollIntoView({ block: "nearest" });
  }

  /** The list follows new lines unless the person has scrolled up in it. */
  #addStep(item: HTMLElement): void {
    const { scrollHeight, scrollTop, clientHeight } = this.#steps;
    this.#timeline.hidden = false;
    this.#steps.append(item);
    if (scrollHeight - scrollTop - clientHeight < 8) this.#steps.scrollTop = this.#steps.scrollHeight;
  }

  #ask(question: Question): void {
    this.#asked.add(question);
    questions.value = [...questions.value, question];
    const card = this.element.querySelector<HTMLElement>(".question");
    card?.scrollIntoView({ block: "nearest" });
    if (!isTextField(document.activeElement)) card?.focus();
  }

  #finish(outcome: Outcome): void {
    const { top, bottom } = this.#result.getBoundingClientRect();
    questions.value = questions.value.filter((question) => !this.#asked.has(question));
    this.#asked.clear();
    running.value = running.value.filter((name) => name !== this.#tool);
    this.#result.ariaBusy = "false";
    fill(this.#status, statusBadge(outcome.status), outcome.durationMs !== null && h("span", "muted", duration(outcome.durationMs)));
    fill(this.#action, copyButton("Copy", () => resultText(outcome)));
    fill(this.#body, result(outcome));
    fill(this.#changes, outcome.id && outcome.hasChanges && changesCard(outcome.id, this.#changesShown.signal));
    // The result card has grown, so bring it into view, unless the user has scrolled away from it.
    if (top < innerHeight && bottom > 0) this.#result.scrollIntoView({ block: "nearest" });
  }
}
