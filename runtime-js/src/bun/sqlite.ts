// The module "bun:sqlite", over `node:sqlite`.

import type { Changes, DatabaseOptions as Options } from "bun:sqlite";
import fs from "node:fs";
import process from "node:process";
import type { DatabaseSync, SQLInputValue, StatementSync } from "node:sqlite";
import { errorCode, unlessAbsent } from "./errors.ts";
import { unsupported } from "./unsupported.ts";

type Row = Record<string, unknown>;

export const constants = { SQLITE_OPEN_READONLY: 1, SQLITE_OPEN_READWRITE: 2, SQLITE_OPEN_CREATE: 4 };

const CODE_NAMES: Record<number, string> = {
  5: "SQLITE_BUSY",
  6: "SQLITE_LOCKED",
  8: "SQLITE_READONLY",
  11: "SQLITE_CORRUPT",
  14: "SQLITE_CANTOPEN",
  19: "SQLITE_CONSTRAINT",
  20: "SQLITE_MISMATCH",
  26: "SQLITE_NOTADB",
  275: "SQLITE_CONSTRAINT_CHECK",
  787: "SQLITE_CONSTRAINT_FOREIGNKEY",
  1299: "SQLITE_CONSTRAINT_NOTNULL",
  1555: "SQLITE_CONSTRAINT_PRIMARYKEY",
  2067: "SQLITE_CONSTRAINT_UNIQUE",
};

export class SQLiteError extends Error {
  override readonly name = "SQLiteError";
  readonly errno: number;
  readonly code: string | undefined;

  constructor(message: string, errno: number) {
    super(message);
    this.errno = errno;
    this.code = CODE_NAMES[errno];
  }
}

/** Runs `action`, giving SQLite's errors the shape that they have in Bun. */
function translating<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { errcode = 1, message } = error as { errcode?: number; message: string };
    throw errorCode(error) === "ERR_SQLITE_ERROR" ? new SQLiteError(message, errcode) : error;
  }
}

function isBindable(value: unknown): boolean {
  return value === null || ArrayBuffer.isView(value) || !["object", "function", "symbol"].includes(typeof value);
}

/** Node binds every number as a float, which a TEXT column would store as "1.0". */
function toSqlValue(value: unknown): SQLInputValue {
  if (typeof value === "boolean" || Number.isSafeInteger(value)) return BigInt(value as number | boolean);
  if (!isBindable(value)) throw new TypeError("Binding expected string, TypedArray, boolean, number, bigint or null");
  return (value ?? null) as SQLInputValue;
}

/** A parameter, or else a string, a name or a comment, in which parameters do not count. */
const SQL_TOKEN = /(\?\d*|[:@$][\p{L}\p{N}_$]+)|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--.*|\/\*[^]*?\*\/|[\p{L}_][\p{L}\p{N}_$]*/gu;

/** Each parameter's name, if it has one, in SQLite's order. Node does not tell, and binds NULL for a value left out. */
function parametersOf(sql: string): (string | undefined)[] {
  const names: (string | undefined)[] = [];
  for (const [, parameter] of sql.matchAll(SQL_TOKEN)) {
    if (parameter === "?") names.push(undefined);
    else if (parameter?.startsWith("?")) names.length = Math.max(names.length, Number(parameter.slice(1)));
    else if (parameter !== undefined && !names.includes(parameter)) names.push(parameter);
  }
  return names;
}

/** A name's prefix may be left out, and a nameless parameter goes by its position. A strict database wants them all. */
function inOrder(values: Row, names: (string | undefined)[], isStrict: boolean): unknown[] {
  return Array.from(names, (name, index) => {
    const full = name ?? `?${index + 1}`;
    const key = [full, name?.slice(1) ?? String(index)].find((key) => key in values);
    if (isStrict && key === undefined) throw new Error(`Missing parameter "${full.slice(1)}"`);
    return key === undefined ? null : values[key];
  });
}

/** Bun takes values one by one, as an array, or as an object of named ones. Node takes a named one only by its name. */
function toBindings(given: unknown[], names: (string | undefined)[], isStrict: boolean): SQLInputValue[] {
  const [first] = given;
  const byName = (entries: [string, unknown][]) => Object.fromEntries(entries.map(([name, value]) => [name, toSqlValue(value)])) as never;
  const isObject = !Array.isArray(first) && !isBindable(first) && !(first instanceof Date);
  const values: unknown[] = isObject ? inOrder(first as Row, names, isStrict) : Array.isArray(first) ? first : given;
  if (values.length > 0 && values.length !== names.length) {
    throw new Error(`SQLite query expected ${names.length} values, received ${values.length}`);
  }
  const unnamed = values.filter((_, index) => names[index] === undefined).map(toSqlValue);
  if (unnamed.length === values.length) return unnamed;
  return [byName(names.flatMap((name, index): [string, unknown][] => (name ? [[name, values[index]]] : []))), ...unnamed];
}

export class Statement {
  readonly #prepare: () => StatementSync;
  readonly #parameters: (string | undefined)[];
  readonly #totalChanges: () => number;
  readonly #isStrict: boolean;
  #native: StatementSync;
  #bindings: SQLInputValue[];
  #safeIntegers: boolean;
  #rowPrototype: object = Object.prototype;
  isFinalized = false;

  /** `prepare` gives the native statement for the schema as it is now. */
  constructor(prepare: () => StatementSync, totalChanges: () => number, options: Options, bindings: unknown[]) {
    this.#prepare = prepare;
    this.#totalChanges = totalChanges;
    this.#isStrict = options.strict ?? false;
    this.#native = prepare();
    this.#parameters = parametersOf(this.#native.sourceSQL);
    this.#bindings = toBindings(bindings, this.#parameters, this.#isStrict);
    this.#safeIntegers = options.safeIntegers ?? false;
  }

  /** The text that was compiled: the first statement of what was given. */
  static sourceOf(statement: Statement): string {
    return statement.#native.sourceSQL;
  }

  get columnNames(): string[] {
    return this.#native.columns().map((column) => column.name);
  }

  get paramsCount(): number {
    return this.#parameters.length;
  }

  all(...bindings: unknown[]): Row[] {
    return this.#use(bindings, (values) => this.#native.all(...values)).map((row) => this.#toRow(row));
  }

  get(...bindings: unknown[]): Row | null {
    const row = this.#use(bindings, (values) => this.#native.get(...values));
    return row ? this.#toRow(row) : null;
  }

  /** Not lazy, for the reason given in `node/sqlite.ts`. */
  *iterate(...bindings: unknown[]): Generator<Row> {
    yield* this.all(...bindings);
  }

  values(...bindings: unknown[]): unknown[][] {
    const rows = this.#use(bindings, (values) => {
      this.#native.setReturnArrays(true);
      try {
        return this.#native.all(...values) as unknown as unknown[][];
      } finally {
        this.#native.setReturnArrays(false);
      }
    });
    return rows.map((row) => row.map((value) => this.#toValue(value)));
  }

  run(...bindings: unknown[]): Changes {
    // Node's own count is that of the last statement that changed rows, which may be an earlier one.
    const before = this.#totalChanges();
    const { changes, lastInsertRowid } = this.#use(bindings, (values) => this.#native.run(...values));
    return { changes: this.#totalChanges() === before ? 0 : Number(changes), lastInsertRowid: this.#toValue(lastInsertRowid) as number | bigint };
  }

  as(type: { prototype: object }): this {
    this.#rowPrototype = type.prototype;
    return this;
  }

  safeIntegers(enabled?: boolean): this | boolean {
    if (enabled === undefined) return this.#safeIntegers;
    this.#safeIntegers = enabled;
    return this;
  }

  finalize(): void {
    this.isFinalized = true;
  }

  toString(): string {
    return this.#native.expandedSQL;
  }

  [Symbol.iterator](): Generator<Row> {
    return this.iterate();
  }

  [Symbol.dispose](): void {
    this.finalize();
  }

  /** A call without values reuses the last ones. */
  #use<T>(given: unknown[], action: (values: SQLInputValue[]) => T): T {
    if (this.isFinalized) throw new Error("Statement has finalized");
    if (given.length > 0) this.#bindings = toBindings(given, this.#parameters, this.#isStrict);
    this.#native = this.#prepare();
    return translating(() => action(this.#bindings));
  }

  #toValue(value: unknown): unknown {
    return typeof value === "bigint" && !this.#safeIntegers ? Number(value) : value;
  }

  #toRow(row: Row): Row {
    const entries = Object.entries(row).map(([name, value]) => [name, this.#toValue(value)]);
    return Object.setPrototypeOf(Object.fromEntries(entries), this.#rowPrototype);
  }
}

const QUERY_CACHE_SIZE = 20;

export class Database {
  readonly filename: string;
  readonly #native: DatabaseSync;
  readonly #options: Options;
  readonly #queries = new Map<string, Statement>();
  #readSchemaVersion: StatementSync | undefined;
  #readTotalChanges: StatementSync | undefined;

  constructor(filename = ":memory:", given: Options | number = {}) {
    const options = this.#options = typeof given === "number"
      ? {
        readonly: (given & constants.SQLITE_OPEN_READONLY) !== 0,
        create: (given & constants.SQLITE_OPEN_CREATE) !== 0,
      }
      : given;
    const location = this.filename = filename || ":memory:";
    const mayCreate = location === ":memory:" || (options.create ?? !(options.readwrite || options.readonly));
    if (!mayCreate && !unlessAbsent(() => fs.statSync(location))) {
      throw new SQLiteError("unable to open database file", 14);
    }
    const { DatabaseSync } = process.getBuiltinModule("node:sqlite");
    this.#native = translating(() =>
      new DatabaseSync(location, {
        readOnly: options.readonly ?? false,
        enableForeignKeyConstraints: false,
        enableDoubleQuotedStringLiterals: true,
      })
    );
  }

  static open(filename?: string, options?: Options | number): Database {
    return new Database(filename, options);
  }

  static deserialize(): never {
    throw unsupported("Database.deserialize of bun:sqlite");
  }

  static setCustomSQLite(): never {
    throw unsupported("Database.setCustomSQLite of bun:sqlite");
  }

  get inTransaction(): boolean {
    return this.#native.isTransaction;
  }

  prepare(sql: string, ...bindings: unknown[]): Statement {
    let native: StatementSync | undefined;
    let preparedFor: unknown;
    const current = (): StatementSync => {
      // Deno reads the columns' names before SQLite notices a new schema, and only `*` can then mean other columns.
      const schema = sql.includes("*") ? this.#schemaVersion() : undefined;
      if (native && schema === preparedFor) return native;
      [native, preparedFor] = [this.#native.prepare(sql), schema];
      // Node refuses to round a large integer; Bun rounds it.
      native.setReadBigInts(true);
      native.setAllowUnknownNamedParameters(true);
      return native;
    };
    return new Statement(() => translating(current), () => this.#totalChanges(), this.#options, bindings);
  }

  #schemaVersion(): unknown {
    return (this.#readSchemaVersion ??= this.#native.prepare("PRAGMA schema_version")).get()!["schema_version"];
  }

  #totalChanges(): number {
    return (this.#readTotalChanges ??= this.#native.prepare("SELECT total_changes() AS total")).get()!["total"] as number;
  }

  query(sql: string): Statement {
    const cached = this.#queries.get(sql);
    if (cached && !cached.isFinalized) return cached;
    const statement = this.prepare(sql);
    if (cached || this.#queries.size < QUERY_CACHE_SIZE) this.#queries.set(sql, statement);
    return statement;
  }

  /** `sql` may hold several statements. The values are for the first. */
  run(sql: string, ...bindings: unknown[]): Changes {
    if (/^\s*\w[^;]*;?\s*$/.test(sql)) return this.prepare(sql).run(...bindings);
    const before = this.#totalChanges();
    const first = bindings.flat().length > 0 ? this.prepare(sql) : undefined;
    first?.run(...bindings);
    translating(() => this.#native.exec(sql.slice(first && Statement.sourceOf(first).length)));
    const { id } = this.query("SELECT last_insert_rowid() AS id").get()!;
    return { changes: this.#totalChanges() - before, lastInsertRowid: id as number | bigint };
  }

  exec(sql: string, ...bindings: unknown[]): Changes {
    return this.run(sql, ...bindings);
  }

  transaction<A extends unknown[], T>(body: (...args: A) => T) {
    const atomically = (mode: string, action: () => T) => this.#atomically(mode, action);
    const inMode = (mode: string) =>
      function (this: unknown, ...args: A): T {
        return atomically(mode, () => body.apply(this, args));
      };
    return Object.assign(inMode(""), {
      deferred: inMode("DEFERRED"),
      immediate: inMode("IMMEDIATE"),
      exclusive: inMode("EXCLUSIVE"),
    });
  }

  close(): void {
    this.#queries.clear();
    if (this.#native.isOpen) this.#native.close();
  }

  serialize(): never {
    throw unsupported("Database.serialize of bun:sqlite");
  }

  loadExtension(): never {
    throw unsupported("Database.loadExtension of bun:sqlite");
  }

  fileControl(): never {
    throw unsupported("Database.fileControl of bun:sqlite");
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #atomically<T>(mode: string, action: () => T): T {
    const [begin, commit, undo] = this.inTransaction
      ? ["SAVEPOINT nested", "RELEASE nested", "ROLLBACK TO nested; RELEASE nested"]
      : [`BEGIN ${mode}`, "COMMIT", "ROLLBACK"];
    this.run(begin);
    try {
      const result = action();
      this.run(commit);
      return result;
    } catch (error) {
      // Some errors end the transaction by themselves.
      if (this.inTransaction) this.run(undo);
      throw error;
    }
  }
}

export default Database;
