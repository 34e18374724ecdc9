// Everything that waits for an answer: this page's own calls, then requests from any other host of the project.

import * as api from "../api.ts";
import { h, keyedList } from "../dom.ts";
import { moment } from "../format.ts";
import { empty, page, toast } from "../parts.ts";
import { approvals, questions, watch } from "../state.ts";
import { promptCard, questionCard } from "./question.ts";

function approvalCard(request: api.Approval): HTMLElement {
  return promptCard(request, `Asked at ${moment(request.askedAt)}`, async ({ name, label }) => {
    await api.approve(request.id, name);
    approvals.value = approvals.value.filter(({ id }) => id !== request.id);
    toast(`${request.tool}: ${label}`);
  });
}

export function approvalsView(signal: AbortSignal): HTMLElement {
  const [own, others] = [h("div", "stack"), h("div", "stack")];
  const none = empty("approvals", "Nothing is waiting", "When a client cannot ask you itself, its request appears here.");
  const showOwn = keyedList(own, questionCard);
  // A request that is made again keeps its place, so that no other slides under the pointer.
  const firstSeen = new Map<string, number>();
  const showOthers = keyedList(others, approvalCard, ({ id }) => id);
  const show = () => {
    for (const { id } of approvals.value) if (!firstSeen.has(id)) firstSeen.set(id, firstSeen.size);
    showOwn(questions.value);
    showOthers(approvals.value.toSorted((a, b) => firstSeen.get(a.id)! - firstSeen.get(b.id)!));
    none.hidden = questions.value.length + approvals.value.length > 0;
  };
  watch([approvals, questions], show, signal);
  return page("Approvals", "Calls that need a person's answer, from any server of this project.", h("div", "stack", own, others, none));
}
