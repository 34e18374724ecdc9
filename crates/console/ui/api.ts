// The types and HTTP requests of the console's API. The server side is in ../src.

import type { Schema } from "./form/form.tsx";

export interface Tool {
  name: string;
  title: string | null;
  description: string;
  inputSchema: Schema;
  outputSchema: Schema | null;
  source: string;
  permission: "allow" | "ask" | "deny";
  shadows?: string[];
  warnings?: string[];
}

export interface Problem {
  kind: "load" | "store" | "audit" | "trust" | "unused";
  source: string;
  message: string;
  servesLastGood: boolean;
  /** The stem of a tool file that offers no tool because of this. */
  missingTool: string | null;
}

export interface Refusal {
  tools: string[];
  summary: string;
}

export interface Grant {
  /** `call`, `ask`, `deny`, or the kind of a need. */
  kind: string;
  text: string;
  origin: string;
  /** The id of the stored answer that the grant comes from. `null` if it comes from a configuration file. */
  answer: string | null;
  isForAllTools: boolean;
}

export interface Holder {
  source: string;
  state: "inUse" | "notLoaded" | "deleted";
  tools: string[];
  rows: Grant[];
}

export interface Project {
  root: string;
  /** `toolhost`, with the options that lead it to this project. */
  command: string;
  tools: Tool[];
  problems: Problem[];
  refusals: Refusal[];
  savedAt: Record<string, number | null>;
  holders: Holder[];
}

export interface Choice {
  name: string;
  label: string;
}

export interface Approval {
  id: string;
  tool: string;
  text: string;
  askedAt: number;
  choices: Choice[];
}

export type Status = "started" | "ok" | "failed" | "invalid" | "refused" | "timed_out" | "cancelled";

export interface Effect {
  kind: string;
  target: string;
  allowed: boolean;
  atMs: number;
}

export interface LogLine {
  atMs: number;
  level: "debug" | "info" | "warn" | "error";
  message: string;
  fields: string | null;
}

/** An MCP content block. */
export interface Attachment {
  type: string;
  mimeType?: string;
  text?: string;
  data?: string;
  resource?: { uri: string; mimeType?: string; text?: string; blob?: string };
}

export interface Outcome {
  /** The id of the call's audit record. */
  id?: string;
  status: Status;
  /** Excludes the time that the call waited for an answer. `null` for a call that has not ended. */
  durationMs: number | null;
  /** JSON. */
  output?: string | null;
  error: string | null;
  hasChanges?: boolean;
  notices?: string[];
  attachments?: Attachment[];
}

export type Question =
  | { type: "prompt"; id: number; text: string; choices: Choice[] }
  | { type: "form"; id: number; text: string; schema: Schema };

export type CallEvent =
  | { type: "progress"; progress: number | null; total: number | null; message: string | null }
  | ({ type: "log" } & LogLine)
  | ({ type: "effect" } & Effect)
  | Question
  | ({ type: "done" } & Outcome);

export interface AuditRecord extends Outcome {
  id: string;
  time: string;
  session: string;
  tool: string;
  source: string;
  decision: string;
  waitedMs: number | null;
  /** JSON. */
  input: string;
  rewrittenInput: string | null;
  effects: Effect[];
}

export interface FileDiff {
  path: string;
  kind: "created" | "modified" | "removed";
  oldMode: number | null;
  newMode: number | null;
  body: { type: "text"; hunks: string } | { type: "unchanged" | "binary" | "notShown" | "withheld" };
}

export interface Diff {
  call: string;
  /** The id of the undo that reverted the call. */
  undoneBy: string | null;
  files: FileDiff[];
  notCovered: string[];
}

export interface Summary {
  tool: string;
  calls: number;
  errors: number;
  medianMs: number | null;
  p95Ms: number | null;
}

export interface AuditReport {
  summaries: Summary[];
  total: number;
  isPartial: boolean;
  records: AuditRecord[];
  hasMore: boolean;
}

async function request(path: string, body?: string): Promise<Response> {
  const posting = body === undefined ? {} : { method: "POST", headers: { "content-type": "application/json" }, body };
  const response = await fetch(`api/${path}`, posting).catch(() => {
    throw new Error("toolhost dev is not answering");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const approve = (id: string, choice: Choice["name"]) => request("approve", JSON.stringify({ id, choice }));

/** Revokes a grant, and describes any others that still have the same effect. */
export async function revoke(source: string, { answer }: Grant): Promise<string[]> {
  return (await request("revoke", JSON.stringify({ source, answer }))).json();
}

export async function diff(call: string): Promise<Diff> {
  return (await request(`diff?${new URLSearchParams({ call })}`)).json();
}

export const undo = (call: string) => request("undo", JSON.stringify({ call }));

export async function audit(filter: URLSearchParams): Promise<AuditReport> {
  return (await request(`audit?${filter}`)).json();
}
