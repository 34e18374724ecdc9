// Cases for Bun's SQLite module, which must give the same results under toolhost and Bun.
import { Database, SQLiteError } from "bun:sqlite";
import { cases, thrown } from "../cases.ts";

function notes(...options: ConstructorParameters<typeof Database>): Database {
  const db = new Database(...options);
  db.exec(
    "CREATE TABLE notes (id INTEGER PRIMARY KEY, title TEXT UNIQUE, score); INSERT INTO notes VALUES (1, 'one', 1.5)",
  );
  return db;
}

export default cases({
  rows() {
    const query = notes().query("SELECT * FROM notes WHERE id = ?");
    return [query.all(1), query.get(1), query.get(2), query.values(1), [...query.iterate(1)], query.columnNames];
  },
  bindings() {
    const db = notes();
    return [
      db.run("INSERT INTO notes (title, score) VALUES (?, ?)", [2, true]),
      db.prepare("INSERT INTO notes (title, score) VALUES ($title, $score)").run({ $title: "named", $score: null }),
      db.query("INSERT INTO notes (title, score) VALUES (?1, ?2)").run("blob", new Uint8Array([1, 2])),
      db.run("UPDATE notes SET id = id + 10").changes,
      db.query("SELECT title, score, typeof(score) FROM notes").values(),
    ];
  },
  strict: () => notes(":memory:", { strict: true }).query("SELECT title FROM notes WHERE id = $id").get({ id: 1 }),
  "large integers": () =>
    [false, true].map((safeIntegers) =>
      String(new Database(":memory:", { safeIntegers }).query("SELECT 9007199254740993").values()[0]![0])
    ),
  async transactions() {
    const db = notes();
    const add = db.transaction((...titles: string[]) =>
      titles.map((title) => db.run("INSERT INTO notes (title) VALUES (?)", [title]).changes)
    );
    const failure = await thrown(() => add("lost", "one"), "name", "code", "errno", "message");
    const outer = db.transaction(() => [db.inTransaction, add("kept")]).immediate();
    return [failure, outer, db.inTransaction, db.query("SELECT title FROM notes ORDER BY id").values()];
  },
  async files(folder) {
    const db = notes(`${folder}/notes.db`, { create: true });
    db.exec("PRAGMA journal_mode = WAL");
    db.close();
    const again = new Database(`${folder}/notes.db`, { readonly: true });
    return [
      again.query("SELECT count(*) AS n FROM notes").get(),
      await thrown(() => again.run("DELETE FROM notes"), "code"),
      await thrown(() => [...again.query("DELETE FROM notes RETURNING id").iterate()], "code"),
      await thrown(() => new Database(`${folder}/absent.db`, { readonly: true }), "code", "message"),
    ];
  },
  "full-text search"() {
    const db = new Database();
    db.run("CREATE VIRTUAL TABLE pages USING fts5(body); INSERT INTO pages VALUES ('red fox'), ('blue jay')");
    return db.query("SELECT body FROM pages WHERE pages MATCH ?").all("fox");
  },
  async "values that do not fit are refused"() {
    const db = notes();
    const failures = [
      await thrown(() => db.run("UPDATE notes SET score = ?", [new Date(0) as never]), "name"),
      await thrown(() => db.query("UPDATE notes SET score = $score").run({ $score: {} as never }), "name"),
      await thrown(() => db.query("INSERT INTO notes (id, score) VALUES (?, ?)").run(5), "message"),
      await thrown(() => db.query("UPDATE notes SET score = ?").run(new Date(0) as never), "name"),
    ];
    const counted = db.query("SELECT ?2 AS a$b, '?' AS \"?\", :x AS x, :x AS y, ? AS z /* ? */ -- ?").get(1, 2, 3, 4);
    return [failures, counted, db.query("SELECT * FROM notes").all()];
  },
  async "a strict database wants every parameter"() {
    const db = notes(":memory:", { strict: true });
    const update = db.query("UPDATE notes SET title = $title, score = :score");
    const missing = await thrown(() => update.run({ score: 1 }), "message");
    const before = db.query("SELECT * FROM notes").values();
    update.run({ title: "new", score: 2 });
    return [missing, before, db.query("SELECT * FROM notes").values(), update.paramsCount];
  },
  "the keys of parameters": () => [
    notes().query("SELECT ? AS a, ? AS b").all({ 0: 1, 1: 2 }),
    notes().query("SELECT ?1 AS a, $a$b AS b").all({ "?1": 1, $a$b: 2 }),
    notes(":memory:", { strict: true }).query("SELECT $a AS a").all({ $a: 1 }),
  ],
  "a statement counts only its own changes"() {
    const db = notes();
    const created = db.run("CREATE TABLE more (a)").changes;
    db.run("CREATE TRIGGER copy AFTER UPDATE ON notes BEGIN INSERT INTO more VALUES (1); END");
    return [created, db.query("UPDATE notes SET score = 0").run().changes];
  },
  "a query follows the schema"() {
    const db = notes();
    const read = () => [db.query("SELECT * FROM notes").all(), db.query("SELECT * FROM notes").values()];
    const before = read();
    db.run("ALTER TABLE notes ADD COLUMN more DEFAULT 7");
    return [before, read()];
  },
  "several statements with values"() {
    const db = notes();
    db.run("UPDATE notes SET score = ?; INSERT INTO notes VALUES (2, 'two', 2)", [9]);
    return db.query("SELECT * FROM notes").values();
  },
  "bad SQL"() {
    try {
      return notes().query("SELECT * FROM absent").all();
    } catch (error) {
      return [error instanceof SQLiteError, (error as Error).message];
    }
  },
});
