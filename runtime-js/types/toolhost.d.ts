declare module "toolhost" {
  import type { z } from "zod";

  export { z } from "zod";

  /** A plain JSON Schema, checked by the host. */
  export type JsonSchema = { readonly [keyword: string]: unknown };

  /** Any validator that follows the Standard Schema interface, zod among them. */
  export interface StandardSchema<Input = unknown, Output = Input> {
    readonly "~standard": { readonly types?: { readonly input: Input; readonly output: Output } | undefined };
  }

  export type Schema = StandardSchema | JsonSchema;

  /** What a schema gives after parsing. */
  export type Parsed<S> = S extends StandardSchema<unknown, infer Output> ? Output : Record<string, unknown>;

  /** What a schema accepts. */
  export type Accepted<S> = S extends StandardSchema<infer Input, unknown> ? Input : unknown;

  export type LogMethod = (message: string, fields?: Record<string, unknown>) => void;

  export interface VaultEntry {
    name: string;
    /** Relative to the vault. */
    path: string;
    isDirectory: boolean;
  }

  export interface VaultStat {
    size: number;
    isFile: boolean;
    isDirectory: boolean;
    modifiedMs: number;
  }

  /** Files beneath the vault. Paths are relative to it; reading is free and writing needs a grant. */
  export interface Vault {
    readFile(path: string): Promise<string>;
    readBytes(path: string): Promise<Uint8Array>;
    /** Atomic, and creates missing folders. */
    writeFile(path: string, data: string | Uint8Array): Promise<void>;
    appendFile(path: string, data: string | Uint8Array): Promise<void>;
    /** Sorted by name. */
    list(path?: string): Promise<VaultEntry[]>;
    /** Sorted paths of the matching files. Hidden names match only a pattern that spells the dot. */
    glob(pattern: string): Promise<string[]>;
    stat(path: string): Promise<VaultStat>;
    exists(path: string): Promise<boolean>;
    mkdir(path: string): Promise<void>;
    rename(from: string, to: string): Promise<void>;
    remove(path: string, options?: { recursive?: boolean }): Promise<void>;
  }

  export interface Session {
    id: string;
    agent: string;
    /** The name of the MCP client, or `cli`. */
    client: string;
  }

  export interface ElicitResult<Content> {
    action: "accept" | "decline" | "cancel";
    content?: Content;
  }

  /** Names a request to the client, for clients that retry a call with the answers. */
  export interface Keyed {
    key?: string;
  }

  export interface SampleRequest extends Keyed {
    messages: { role: "user" | "assistant"; content: Block }[];
    maxTokens?: number;
    systemPrompt?: string;
  }

  export interface SampleResult {
    role: string;
    content: Block;
    model: string;
    stopReason?: string;
  }

  export interface Context {
    readonly log: Record<"debug" | "info" | "warn" | "error", LogMethod>;
    readonly vault: Vault;
    readonly secrets: {
      /** Throws if the secret is not set or not granted. */
      get(key: string): Promise<string>;
    };
    /** Standard fetch, with provider routing and retries. It is cancelled with the call. */
    readonly fetch: typeof fetch;
    readonly session: Session;
    /** The project root. */
    readonly directory: string;
    /** The git root, or the project root outside git. */
    readonly worktree: string;
    /** Fires when the call is cancelled or runs out of time. */
    readonly signal: AbortSignal;
    progress(progress: number | string, total?: number, message?: string): void;
    /** Asks the person to confirm, and throws if they do not. */
    ask(question: string): Promise<void>;
    /** Asks the person to fill in a form. */
    elicit<S extends Schema>(message: string, schema: S, options?: Keyed): Promise<ElicitResult<Parsed<S>>>;
    /** Asks the client's model. */
    sample(request: string | SampleRequest): Promise<SampleResult>;
    /** The folders that the client has open. */
    roots(options?: Keyed): Promise<{ uri: string; name?: string }[]>;
  }

  /** What to ask for in the first prompt. Declaring grants nothing. */
  export type Permissions = Partial<Record<"read" | "write" | "net" | "run" | "env" | "secrets", string[]>>;

  export interface Annotations {
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
    /** Refuses MCP clients without the tasks extension, for work that no request would outlast. */
    taskSupport?: "required";
  }

  /** An MCP content block. */
  export type Block =
    | { type: "text"; text: string }
    | { type: "image" | "audio"; data: string; mimeType: string }
    | { type: "resource"; resource: { uri: string; mimeType?: string; text?: string; blob?: string } }
    | { type: "resource_link"; uri: string; name: string; mimeType?: string };

  /** Made by {@link content}. */
  export interface Content {
    readonly blocks: Block[];
  }

  export interface Tool<Input extends Schema = z.ZodObject, Output extends Schema | undefined = undefined> {
    /** Defaults to the file's name, or `file_export` for a named export. */
    name?: string;
    title?: string;
    description: string;
    input?: Input;
    output?: Output;
    permissions?: Permissions;
    annotations?: Annotations;
    run(call: { input: Parsed<Input>; ctx: Context }): Accepted<Output> | Promise<Accepted<Output>>;
  }

  export function defineTool<Input extends Schema, Output extends Schema | undefined = undefined>(
    tool: Tool<Input, Output>,
  ): Tool<Input, Output>;

  /** A result made of text, images, audio and resources. */
  export function content(...blocks: (string | Block)[]): Content;

  type Awaitable<T> = T | Promise<T>;
  type Arguments = Record<string, unknown>;

  /** Return new arguments, nothing to go on, or `null` to refuse the call. */
  export type BeforeTool = (name: string, args: Arguments, ctx: Context) => Awaitable<Arguments | null | void>;

  /** What an after hook is given, as a string, when it is not the result itself. */
  export type Part = "text" | "attachment" | "title" | "metadata" | "log" | "progress";

  /** Return a replacement, or nothing. After a failure `result` is the message and `ctx.failed` is set. */
  export type AfterTool = (name: string, args: Arguments, result: unknown, ctx: Context & { failed: boolean; part?: Part }) => unknown;
}

declare module "@kition/tools" {
  export * from "toolhost";
}
