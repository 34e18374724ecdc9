// Makes a tool's calls and shows the latest: its questions, its result and its timeline.

import * as api from "../api.ts";
import { fill, h, keyedList } from "../dom.ts";
import { duration, messageOf } from "../format.ts";
import { RUN_KEYS } from "../keys.ts";
import { badge, button, cardHead, copyButton, empty, statusBadge } from "../parts.ts";
import { questions, watch, Watched } from "../state.ts";
import { logStep, result, resultText, steps } from "./outcome.ts";
import { questionCard } from "./question.ts";

export class Runner {
  readonly element: HTMLElement;
  readonly isRunning = new Watched(false);
  #status = h("div", { class: "run-status", role: "status" });
  #action = h("div");
  #body = h("div", "card-body stack", empty("play", "No call yet", "Fill in the input and press ", h("kbd", {}, RUN_KEYS)));
  #steps = h("ol", "steps card-body");
  #timeline = h("section", { class: "card", ariaLabel: "Timeline", hidden: true }, cardHead("Timeline"), this.#steps);
  #asked = new Set<api.Question>();

  constructor() {
    const cards = h("div", "stack");
    const show = keyedList(cards, questionCard);
    questions.onChange(() => show(questions.value.filter((question) => this.#asked.has(question))));
    const card = h("section", { class: "card", ariaLabel: "Result" }, cardHead("Result", this.#status, this.#action), this.#body);
    this.element = h("div", "stack", cards, card, this.#timeline);
    watch([this.isRunning], () => (card.ariaBusy = String(this.isRunning.value)));
  }

  async run(tool: string, json: string): Promise<void> {
    if (this.isRunning.value) return;
    this.isRunning.value = true;
    const focused = document.activeElement;
    const logs: api.LogLine[] = [];
    const outcome = await this.#follow(api.call(tool, json), logs).catch(
      (error): api.Outcome => ({ status: "started", durationMs: NaN, error: messageOf(error), effects: [] }),
    );

    questions.value = questions.value.filter((question) => !this.#asked.delete(question));
    this.#asked.clear();
    fill(this.#status, statusBadge(outcome.status), outcome.durationMs >= 0 && h("span", "muted", duration(outcome.durationMs)));
    fill(this.#action, copyButton("Copy", () => resultText(outcome)));
    fill(this.#body, result(outcome));
    fill(this.#steps, steps(outcome.effects, logs));
    this.#timeline.hidden = this.#steps.childElementCount === 0;
    this.isRunning.value = false;
    if (document.activeElement === document.body && focused instanceof HTMLElement) focused.focus();
  }

  async #follow(events: AsyncIterable<api.CallEvent>, logs: api.LogLine[]): Promise<api.Outcome> {
    const [bar, message] = [h("progress", { ariaLabel: "Progress" }), h("p", "muted")];
    fill(this.#status, badge("Running", "plain"));
    fill(this.#body, h("div", "running", bar, message));
    fill(this.#steps);
    this.#timeline.hidden = true;
    for await (const event of events) {
      switch (event.type) {
        case "started":
          fill(this.#action, button("quiet", "Cancel", () => api.answer(event.id, null)));
          break;
        case "progress":
          if (event.total && event.progress !== null) bar.value = event.progress / event.total;
          fill(message, event.message);
          break;
        case "log":
          logs.push(event);
          this.#steps.append(logStep(event));
          this.#timeline.hidden = false;
          break;
        case "done":
          return event;
        default:
          this.#asked.add(event);
          questions.value = [...questions.value, event];
          this.element.querySelector<HTMLElement>(".question")?.focus();
      }
    }
    throw new Error("toolhost dev stopped before the call ended");
  }
}
