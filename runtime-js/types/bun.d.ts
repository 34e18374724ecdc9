// The part of Bun's API that works in toolhost. Any other name throws when it is used.

declare module "bun" {
  type Bytes = string | ArrayBufferView | ArrayBufferLike;
  type Environment = Record<string, string | undefined>;

  // ---- The shell ----

  /** A string or number is always one word, and an array one word per member. `raw` is shell syntax. */
  type ShellExpression =
    | Bytes
    | number
    | boolean
    | URL
    | Blob
    | Response
    | ReadableStream
    | { raw: string }
    | ShellExpression[];

  interface ShellOutput {
    readonly stdout: Buffer;
    readonly stderr: Buffer;
    readonly exitCode: number;
    text(encoding?: BufferEncoding): string;
    json(): any;
    bytes(): Uint8Array;
    arrayBuffer(): ArrayBuffer;
    blob(): Blob;
  }

  interface ShellError extends Error, ShellOutput {}

  /** Starts when it is first awaited. */
  interface ShellPromise extends Promise<ShellOutput> {
    cwd(folder: string): this;
    /** Replaces the environment. */
    env(variables: Environment | undefined): this;
    quiet(quiet?: boolean): this;
    /** Resolves whatever the exit code. A refused program or file still rejects. */
    nothrow(): this;
    throws(throws: boolean): this;
    text(encoding?: BufferEncoding): Promise<string>;
    json(): Promise<any>;
    lines(): AsyncIterable<string>;
    bytes(): Promise<Uint8Array>;
    arrayBuffer(): Promise<ArrayBuffer>;
    blob(): Promise<Blob>;
  }

  interface Shell {
    (strings: TemplateStringsArray, ...values: ShellExpression[]): ShellPromise;
    cwd(folder?: string): this;
    env(variables?: Environment): this;
    nothrow(): this;
    throws(throws: boolean): this;
  }

  /** Runs a command line. Each program and redirect in it is checked by itself. */
  const $: Shell & {
    Shell: new () => Shell;
    ShellError: abstract new () => ShellError;
    escape(text: string): string;
    braces(pattern: string): string[];
  };

  // ---- Programs ----

  type Target = "pipe" | "ignore" | "inherit" | null | number | BunFile;
  type Source = Target | ArrayBufferView | Blob | Response | ReadableStream;

  interface SpawnOptions {
    cwd?: string;
    env?: Environment;
    argv0?: string;
    /** Default: "ignore". */
    stdin?: Source;
    /** Default: "pipe". */
    stdout?: Target;
    /** Default: "inherit" for `spawn`, "pipe" for `spawnSync`. */
    stderr?: Target;
    stdio?: [Source, Target, Target];
    signal?: AbortSignal;
    timeout?: number;
    killSignal?: string | number;
    maxBuffer?: number;
    onExit?(child: Subprocess, exitCode: number | null, signalCode: string | null): unknown;
  }

  interface ByteStream extends ReadableStream<Uint8Array> {
    text(): Promise<string>;
    json(): Promise<any>;
    bytes(): Promise<Uint8Array>;
    blob(): Promise<Blob>;
  }

  interface FileSink {
    write(data: Bytes): number;
    flush(): number;
    end(): number;
  }

  /** `stdin`, `stdout` and `stderr` are there when they are "pipe". */
  interface Subprocess extends AsyncDisposable {
    readonly pid: number;
    readonly stdin: FileSink;
    readonly stdout: ByteStream;
    readonly stderr: ByteStream;
    readonly exited: Promise<number>;
    readonly exitCode: number | null;
    readonly signalCode: string | null;
    readonly killed: boolean;
    kill(signal?: string | number): void;
    ref(): void;
    unref(): void;
  }

  interface SyncSubprocess {
    pid: number;
    stdout: Buffer;
    stderr: Buffer;
    exitCode: number;
    signalCode?: string;
    success: boolean;
    exitedDueToTimeout?: boolean;
    exitedDueToMaxBuffer?: boolean;
  }

  function spawn(command: string[], options?: SpawnOptions): Subprocess;
  function spawn(options: SpawnOptions & { cmd: string[] }): Subprocess;
  function spawnSync(command: string[], options?: SpawnOptions): SyncSubprocess;
  function spawnSync(options: SpawnOptions & { cmd: string[] }): SyncSubprocess;
  function which(program: string, options?: { PATH?: string; cwd?: string }): string | null;

  // ---- Files ----

  /** A reference to a file. Nothing is read until a method or `size` is used. */
  interface BunFile extends Blob {
    readonly name?: string;
    readonly lastModified: number;
    exists(): Promise<boolean>;
    json(): Promise<any>;
    stat(): Promise<import("node:fs").Stats>;
    slice(start?: number, end?: number, type?: string): BunFile;
    write(data: Bytes | Blob | Response): Promise<number>;
    writer(): FileSink;
    delete(): Promise<void>;
    unlink(): Promise<void>;
  }

  function file(path: string | URL | number, options?: { type?: string }): BunFile;

  /** Replaces a file's content, making its folders unless `createPath` is false. */
  function write(
    target: string | URL | BunFile,
    data: Bytes | Blob | Response | (Bytes | Blob)[],
    options?: { createPath?: boolean; mode?: number },
  ): Promise<number>;

  const stdout: BunFile;
  const stderr: BunFile;

  interface GlobScanOptions {
    cwd?: string;
    dot?: boolean;
    absolute?: boolean;
    followSymlinks?: boolean;
    throwErrorOnBrokenSymlink?: boolean;
    /** Default: true. */
    onlyFiles?: boolean;
  }

  class Glob {
    constructor(pattern: string);
    match(text: string): boolean;
    scan(where?: string | GlobScanOptions): AsyncIterableIterator<string>;
    scanSync(where?: string | GlobScanOptions): IterableIterator<string>;
  }

  // ---- Servers ----

  type BunRequest = Request & { params: Record<string, string> };
  type ServeResult = Response | undefined | void | Promise<Response | undefined | void>;
  type RouteAnswer<Data> = Response | BunFile | ((request: BunRequest, server: Server<Data>) => ServeResult);

  interface ServerWebSocket<Data = undefined> {
    data: Data;
    readonly readyState: number;
    readonly remoteAddress: string;
    send(message: Bytes): number;
    close(code?: number, reason?: string): void;
    subscribe(topic: string): void;
    unsubscribe(topic: string): void;
    isSubscribed(topic: string): boolean;
    publish(topic: string, message: Bytes): number;
  }

  interface ServeOptions<Data = undefined> {
    port?: number | string;
    /** Default: 127.0.0.1. */
    hostname?: string;
    development?: boolean;
    idleTimeout?: number;
    routes?: Record<string, RouteAnswer<Data> | Record<string, RouteAnswer<Data>> | false>;
    fetch?(request: Request, server: Server<Data>): ServeResult;
    error?(error: Error): ServeResult;
    websocket?: {
      data?: Data;
      open?(socket: ServerWebSocket<Data>): unknown;
      message(socket: ServerWebSocket<Data>, message: string | Buffer): unknown;
      close?(socket: ServerWebSocket<Data>, code: number, reason: string): unknown;
    };
  }

  interface Server<Data = undefined> extends Disposable {
    readonly port: number;
    readonly hostname: string;
    readonly url: URL;
    readonly pendingRequests: number;
    requestIP(request: Request): { address: string; family: "IPv4" | "IPv6"; port: number } | null;
    upgrade(request: Request, options?: { data?: Data }): boolean;
    publish(topic: string, message: Bytes): number;
    reload(options: ServeOptions<Data>): void;
    stop(closeActiveConnections?: boolean): Promise<void>;
    ref(): void;
    unref(): void;
  }

  function serve<Data = undefined>(options: ServeOptions<Data>): Server<Data>;

  // ---- Helpers ----

  type Hash<Result> = (data: Bytes, seed?: number | bigint) => Result;

  const hash: Hash<bigint> &
    Record<"wyhash" | "cityHash64" | "xxHash64" | "xxHash3" | "murmur64v2" | "rapidhash", Hash<bigint>> &
    Record<"adler32" | "crc32" | "cityHash32" | "xxHash32" | "murmur32v2" | "murmur32v3", Hash<number>>;
  const TOML: { parse(input: Bytes): any; stringify(value: object): string };
  const YAML: { parse(input: Bytes): any; stringify(value: unknown, replacer?: null, space?: number | string): string };
  const isMainThread: boolean;

  class CryptoHasher {
    constructor(algorithm: string, hmacKey?: Bytes);
    static hash(algorithm: string, data: Bytes): Buffer;
    static hash(algorithm: string, data: Bytes, encoding: "hex" | "base64" | "base64url"): string;
    update(data: Bytes, encoding?: BufferEncoding): this;
    digest(): Buffer;
    digest(encoding: "hex" | "base64" | "base64url"): string;
  }

  const env: Environment;
  const version: string;
  const fetch: typeof globalThis.fetch;
  function sleep(until: number | Date): Promise<void>;
  function sleepSync(milliseconds: number): void;
  function nanoseconds(): number;
  function fileURLToPath(url: string | URL): string;
  function pathToFileURL(path: string): URL;
  function inspect(value: unknown, options?: { depth?: number; colors?: boolean }): string;
  function deepEquals(a: unknown, b: unknown, strict?: boolean): boolean;
  function escapeHTML(value: unknown): string;
  function stripANSI(text: string): string;
  function randomUUIDv7(): string;
  function gzipSync(data: Bytes, options?: { level?: number }): Uint8Array;
  function gunzipSync(data: Bytes): Uint8Array;
  function deflateSync(data: Bytes, options?: { level?: number }): Uint8Array;
  function inflateSync(data: Bytes): Uint8Array;
  function concatArrayBuffers(parts: (ArrayBufferView | ArrayBufferLike)[], maxLength?: number): ArrayBuffer;
  function readableStreamToText(stream: ReadableStream): Promise<string>;
  function readableStreamToJSON(stream: ReadableStream): Promise<any>;
  function readableStreamToBytes(stream: ReadableStream): Promise<Uint8Array>;
  function readableStreamToArrayBuffer(stream: ReadableStream): Promise<ArrayBuffer>;
  function readableStreamToBlob(stream: ReadableStream): Promise<Blob>;
  function readableStreamToArray<T>(stream: ReadableStream<T>): Promise<T[]>;
}

declare module "bun:sqlite" {
  interface Changes {
    changes: number;
    lastInsertRowid: number | bigint;
  }

  interface DatabaseOptions {
    readonly?: boolean;
    create?: boolean;
    readwrite?: boolean;
    safeIntegers?: boolean;
    strict?: boolean;
  }

  /** Values are given one by one, as an array, or as an object of named ones. */
  class Statement<Row = any, Values extends unknown[] = any[]> implements Disposable {
    readonly columnNames: string[];
    all(...values: Values): Row[];
    get(...values: Values): Row | null;
    iterate(...values: Values): IterableIterator<Row>;
    values(...values: Values): unknown[][];
    run(...values: Values): Changes;
    as<T>(type: new (...args: any[]) => T): Statement<T, Values>;
    finalize(): void;
    [Symbol.dispose](): void;
  }

  class Database implements Disposable {
    constructor(filename?: string, options?: DatabaseOptions);
    static open(filename: string, options?: DatabaseOptions): Database;
    readonly filename: string;
    readonly inTransaction: boolean;
    query<Row = any, Values extends unknown[] = any[]>(sql: string): Statement<Row, Values>;
    prepare<Row = any, Values extends unknown[] = any[]>(sql: string, values?: unknown): Statement<Row, Values>;
    run(sql: string, ...values: unknown[]): Changes;
    exec(sql: string, ...values: unknown[]): Changes;
    transaction<F extends (...args: any[]) => unknown>(body: F): F & Record<"deferred" | "immediate" | "exclusive", F>;
    close(): void;
    [Symbol.dispose](): void;
  }

  class SQLiteError extends Error {
    readonly errno: number;
    readonly code?: string;
  }

  export { type Changes, Database, Database as default, type DatabaseOptions, SQLiteError, type Statement };
}

declare module "*.toml";
declare module "*.yaml";
declare module "*.yml";

declare module "fs/promises" {
  function exists(path: import("node:fs").PathLike): Promise<boolean>;
}

// oxlint-disable-next-line no-var -- only `var` also declares globalThis.Bun
declare var Bun: typeof import("bun");
