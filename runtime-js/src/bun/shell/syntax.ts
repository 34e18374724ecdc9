// The tree that `op_toolhost_parse_shell` returns.

export interface List {
  items: { isAsync: boolean; sequence: Sequence }[];
}

export type Sequence =
  | ({ kind: "shellVar" } & Assignment)
  | { kind: "pipeline"; negated: boolean; inner: Pipeline }
  | { kind: "booleanList"; current: Sequence; op: "and" | "or"; next: Sequence };

export type Pipeline =
  | ({ kind: "command" } & Command)
  | { kind: "pipeSequence"; current: Command; op: "stdout" | "stdoutStderr"; next: Pipeline };

export interface Command {
  inner: ({ kind: "simple" } & SimpleCommand) | ({ kind: "subshell" } & List);
  redirect: Redirect | null;
}

export interface SimpleCommand {
  envVars: Assignment[];
  args: Word[];
}

interface Assignment {
  name: string;
  value: Word;
}

export type Word = WordPart[];

export type WordPart =
  | { kind: "text" | "variable"; value: string }
  | { kind: "tilde" }
  | { kind: "command"; value: List }
  | { kind: "quoted"; value: WordPart[] }
  | { kind: "brace"; value: Word[] };

export interface Redirect {
  maybeFd: { kind: "fd"; fd: number } | { kind: "stdoutStderr" } | null;
  op: { kind: "input"; value: "redirect" } | { kind: "output"; value: "overwrite" | "append" };
  ioFile: { kind: "word"; value: Word } | { kind: "fd"; value: number };
}
