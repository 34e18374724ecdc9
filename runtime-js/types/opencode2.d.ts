declare module "@opencode/plugin" {
  export type ToolContent = { type: "text"; text: string } | { type: "file"; uri: string; mime: string; name?: string };

  export interface ToolResult {
    content?: string | readonly ToolContent[];
    output?: any;
    metadata?: Record<string, any>;
  }

  export interface CallIds {
    readonly sessionID: string;
    readonly agent: string;
    readonly messageID: string;
    readonly id: string;
  }

  export interface ToolContext extends CallIds {
    readonly signal: AbortSignal;
    progress(update: Record<string, any>): Promise<void>;
  }

  export interface ToolInfo {
    name: string;
    description: string;
    /** zod, another Standard Schema, or a plain JSON Schema. */
    input: unknown;
    output?: unknown;
    options?: { namespace?: string; [other: string]: unknown };
    execute(input: any, context: ToolContext): ToolResult | Promise<ToolResult>;
  }

  export interface ToolEditor {
    list(): readonly (ToolInfo & { id: string })[];
    get(id: string): (ToolInfo & { id: string }) | undefined;
    add(tool: ToolInfo): void;
    update(id: string, change: (tool: ToolInfo) => void): void;
    remove(id: string): void;
    namespace(namespace: { name: string; description: string }): void;
  }

  export interface ToolHooks {
    "execute.before": CallIds & { tool: string; input: any };
    "execute.after": CallIds & { readonly tool: string; readonly input: any } & (
        | { readonly status: "completed"; result: ToolResult }
        | { readonly status: "error"; error: { message: string } }
      );
  }

  export interface Registration {
    dispose(): Promise<void>;
  }

  /** One of opencode's other domains. It does nothing while `setup` runs, and throws during a call. */
  interface Domain {
    transform(callback: (editor: DomainEditor) => void): Promise<Registration>;
    hook(name: string, callback: (event: any) => unknown, options?: object): Promise<Registration>;
    [other: string]: any;
  }

  interface DomainEditor {
    add(item: Record<string, ((...given: any[]) => unknown) | {} | undefined>): void;
    update(id: string, change: (item: any) => void): void;
    [other: string]: any;
  }

  type DomainName = "agent" | "command" | "mcp" | "model" | "permission" | "provider" | "session" | "shell" | "skill";

  export namespace Plugin {
    interface Context extends Record<DomainName, Domain> {
      readonly options: Record<string, any>;
      readonly location: { directory: string; project: { id: string; directory: string; canonical: string } };
      readonly storage: {
        get(key: string): Promise<any>;
        set(key: string, value: unknown): Promise<void>;
        remove(key: string): Promise<void>;
        scan(options: { prefix: string; after?: string; limit?: number }): Promise<{ entries: { key: string; value: any }[]; next?: string }>;
      };
      readonly tool: {
        transform(callback: (editor: ToolEditor) => void): Promise<Registration>;
        hook<Name extends keyof ToolHooks>(name: Name, callback: (event: ToolHooks[Name]) => unknown): Promise<Registration>;
        list(): Promise<readonly (ToolInfo & { id: string })[]>;
      };
      readonly [other: string]: any;
    }

    interface Plugin {
      readonly id: string;
      setup(context: Context): unknown;
    }

    function define(plugin: Plugin): Plugin;
  }
}
