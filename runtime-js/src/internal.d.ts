// The parts of Deno's internals, and the ops of `crates/sandbox/src/ops`, that this folder uses.

declare module "ext:core/mod.js" {
  export const core: {
    encode(text: string): Uint8Array;
    decode(bytes: Uint8Array): string;
    getAsyncContext(): { toolhost?: number } | undefined;
    setAsyncContext(context: object | undefined): void;
    runMicrotasks(): void;
    createLazyLoader<Module>(specifier: string): () => Module;
    loadExtScript<Exports>(specifier: string): Exports;
  };
  export const internals: Record<string, unknown>;
}

declare module "ext:core/ops" {
  type Headers = [string, string][];
  type Download = [bytes: Uint8Array, isLast: boolean];

  export function op_toolhost_described(description: object): void;
  export function op_toolhost_load_failed(failure: object): void;
  export function op_toolhost_end(id: number, ending: number, text: string): void;
  export function op_toolhost_log(id: number, level: number, message: string, fields: string): void;
  export function op_toolhost_progress(id: number, progress: string): void;
  export function op_toolhost_uncaught(error: string): void;
  export function op_toolhost_secret(id: number, key: string): Promise<string>;
  export function op_toolhost_client(id: number, method: string, params: string): Promise<string>;
  export function op_toolhost_list_free_folder(path: string): string[] | undefined;
  export function op_toolhost_read_free_text(path: string): string | undefined;
  export function op_toolhost_vault<Reply>(op: object, data: Uint8Array | undefined): Reply;
  export function op_toolhost_vault_read(path: string): Uint8Array;
  export function op_toolhost_fetch(
    activity: number,
    request: object,
  ): Promise<{ status: number; statusText: string; url: string; redirected: boolean; headers: Headers; arrived: Download }>;
  export function op_toolhost_fetch_id(): number;
  export function op_toolhost_fetch_upload(id: number, chunk: Uint8Array | undefined): Promise<void>;
  export function op_toolhost_fetch_download(id: number): Promise<Download>;
  export function op_toolhost_fetch_abort(id: number): void;
  export function op_toolhost_fill_random(bytes: Uint8Array): void;
  export function op_toolhost_adopt_workers(): void;
  export function op_toolhost_hash(algorithm: string, data: Uint8Array, seed: bigint): bigint;
  /** The body of a function that returns the document's value, and a module to load before it runs. */
  export function op_toolhost_translate_data(format: "toml" | "yaml", text: string): { code: string; needs: string | null };
  export type Decoder = object;
  export function op_toolhost_brotli_decoder(largeWindow: boolean): Decoder;
  export function op_toolhost_zstd_decoder(windowLogMax: number): Decoder;
  export function op_toolhost_decode(
    decoder: Decoder,
    input: Uint8Array,
    output: Uint8Array,
  ): { read: number; written: number; isComplete: boolean; error: [message: string, errno: number, code: string] | null };
  export function op_toolhost_recorded_clock(): number;
  /** Where a program is, searching `path` or else the sandbox's own PATH. Needs no read grant. */
  export function op_toolhost_which(name: string, path: string | null): string | null;
  /** The JSON of a parsed command line. Throws on a syntax error. */
  export function op_toolhost_parse_shell(line: string): string;

  interface Rows {
    all(...values: unknown[]): unknown[];
    iterate(this: Rows, ...values: unknown[]): Iterator<unknown>;
  }
  export const StatementSync: { prototype: Rows };
  export const SQLTagStore: { prototype: Rows };
}

declare function addEventListener(type: "error", listener: (event: Event & { error: unknown }) => void): void;
declare function addEventListener(
  type: "unhandledrejection",
  listener: (event: Event & { reason: unknown }) => void,
): void;
