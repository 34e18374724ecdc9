// Two tools, `db_schema` and `db_query`.

import { Database } from "bun:sqlite";
import { defineTool, z } from "toolhost";

const FILE = "data/shop.db";

/** SQLite itself refuses a write on this connection, so there is no need to inspect the SQL. */
function withDatabase<T>(use: (database: Database) => T): T {
  const database = new Database(FILE, { readonly: true });
  try {
    return use(database);
  } finally {
    database.close();
  }
}

export const schema = defineTool({
  description: "Shows the database's tables, views and indexes. Read this before writing a query",
  annotations: { readOnlyHint: true },
  run: () => withDatabase((database) => database.query("SELECT sql || ';' FROM sqlite_schema WHERE sql IS NOT NULL").values().join("\n")),
});

export const query = defineTool({
  description: "Runs one SELECT statement, in SQLite's dialect",
  annotations: { readOnlyHint: true },
  input: z.object({
    sql: z.string().describe("With ? for each parameter"),
    parameters: z.array(z.union([z.string(), z.number(), z.null()])).default([]).describe("In the order of the marks"),
    limit: z.int().min(1).max(1000).default(100).describe("The most rows to return"),
  }),
  run({ input }) {
    // One row more than the limit tells whether there are others. The line breaks end any comment.
    const sql = `SELECT * FROM (\n${input.sql.trim().replace(/;$/, "")}\n) LIMIT ${input.limit + 1}`;
    const rows = withDatabase((database) => database.query(sql).all(...input.parameters));
    return { rows: rows.slice(0, input.limit), hasMore: rows.length > input.limit };
  },
});
