declare module "@opencode-ai/plugin/tool" {
  import type { Context } from "toolhost";
  import type { z } from "zod";

  export interface AskInput {
    permission: string;
    patterns?: string[];
    always?: string[];
    metadata?: Record<string, unknown>;
  }

  export interface ToolContext extends Omit<Context, "ask"> {
    readonly sessionID: string;
    readonly messageID: string;
    readonly callID: string;
    readonly agent: string;
    readonly abort: AbortSignal;
    metadata(update: { title?: string; metadata?: Record<string, unknown> }): void;
    ask(input: AskInput): Promise<void>;
  }

  export interface ToolAttachment {
    type: "file";
    mime: string;
    url: string;
    filename?: string;
  }

  export type ToolResult =
    | string
    | { output: string; title?: string; metadata?: Record<string, unknown>; attachments?: ToolAttachment[] };

  export interface ToolDefinition<Args extends z.ZodRawShape = z.ZodRawShape> {
    description: string;
    args?: Args;
    execute(args: z.infer<z.ZodObject<Args>>, context: ToolContext): unknown;
  }

  export const tool: {
    <Args extends z.ZodRawShape>(definition: ToolDefinition<Args>): ToolDefinition<Args>;
    schema: typeof z;
  };
}

declare module "@opencode-ai/plugin" {
  import type { ToolDefinition } from "@opencode-ai/plugin/tool";

  export * from "@opencode-ai/plugin/tool";

  export interface CallInfo {
    tool: string;
    sessionID: string;
    callID: string;
  }

  export interface Hooks {
    tool?: Record<string, ToolDefinition>;
    "tool.execute.before"?(call: CallInfo, output: { args: any }): unknown;
    "tool.execute.after"?(
      call: CallInfo & { args: any },
      output: { title: string; output: string; metadata: any },
    ): unknown;
    /** opencode's other hooks, which toolhost never calls. */
    [other: `${string}.${string}`]: ((input: any, output: any) => unknown) | undefined;
    event?(input: any): unknown;
    config?(input: any): unknown;
    auth?: any;
  }

  export interface PluginInput {
    directory: string;
    worktree: string;
    project: { id: string; worktree: string };
    $: any;
    /** Only its logs and toasts work. */
    client: any;
  }

  export type Plugin = (input: PluginInput, options?: unknown) => Hooks | Promise<Hooks>;
}
