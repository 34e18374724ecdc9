// Cases for Node's file and process APIs, which must give the same results under toolhost and Bun.
import { execFile, execFileSync, execSync, spawnSync } from "node:child_process";
import fs, { appendFileSync } from "node:fs";
import fsp from "node:fs/promises";
import process from "node:process";
import { promisify } from "node:util";
import { type Case, cases, thrown } from "../cases.ts";

const mode = (path: string) => (fs.statSync(path).mode & 0o777).toString(8);
const text = (path: string) => fs.readFileSync(path, "utf8");
const fails = async (action: () => unknown) => (await thrown(action)) !== "nothing was thrown";
const tree = () => fs.readdirSync(".", { recursive: true }).sort();

const inFolder: Record<string, Case> = {
  async "appending keeps the mode"() {
    fs.chmodSync("a.txt", 0o600);
    appendFileSync("a.txt", "1");
    fs.appendFileSync("a.txt", "32", "hex");
    await promisify(fs.appendFile)("a.txt", "3");
    await fsp.appendFile("a.txt", "4");
    fs.appendFileSync("new", "x");
    return [mode("a.txt"), text("a.txt"), mode("new") === mode("b.txt")];
  },
  async "a mode is for a new file"() {
    const before = mode("a.txt");
    fs.writeFileSync("a.txt", "1", { mode: 0o600 });
    await promisify(fs.writeFile)("b.txt", "2", { mode: 0o600 });
    fs.writeFileSync("new", "3", { mode: 0o400 });
    await promisify(fs.writeFile)("newer", "4", { mode: 0o400 });
    const bad = await fails(() => fs.writeFileSync("a.txt", 5 as never, { mode: 0o600 }));
    return [mode("a.txt") === before, mode("b.txt") === before, mode("new"), mode("newer"), bad, text("a.txt")];
  },
  async "bad data leaves the file whole"() {
    const failures = [
      await fails(() => fs.writeFileSync("a.txt", ["a", "b"] as never, { mode: 0o600 })),
      await fails(() => fsp.writeFile("a.txt", undefined as never)),
      await fails(() => promisify(fs.writeFile)("a.txt", {} as never, { mode: 0o600 })),
    ];
    await fsp.writeFile("b.txt", ["a", "b"]);
    return [failures, text("a.txt"), text("b.txt")];
  },
  async "an aborted signal leaves the file whole"() {
    const options = { signal: AbortSignal.abort("the reason") };
    const failures = [];
    for (const read of [fsp.readFile, promisify(fs.readFile)]) {
      failures.push(await thrown(() => read("a.txt", options), "name", "code", "cause"));
    }
    for (const write of [fsp.writeFile, fsp.appendFile, promisify(fs.writeFile), promisify(fs.appendFile)]) {
      for (const file of ["a.txt", "new"]) failures.push(await thrown(() => write(file, "x", options), "name", "code", "cause"));
    }
    return [failures, text("a.txt"), fs.existsSync("new")];
  },
  "a start that fails has the kernel's code"() {
    const inFolders = ["a.txt", "a.txt/below", "absent"].map((cwd) => spawnSync("echo", { cwd }));
    const programs = ["./a.txt", "./a.txt/below", "./sub"].map((program) => spawnSync(program));
    return [...inFolders, ...programs].map(({ error }) => (error as NodeJS.ErrnoException).code);
  },
  "a given environment replaces the tool's"() {
    process.env.REMOVED = "kept";
    const { REMOVED: _, ...env } = process.env;
    const print = (env?: NodeJS.ProcessEnv) => execSync("echo $REMOVED", { env, encoding: "utf8" });
    const unset = { ...process.env, REMOVED: undefined };
    return [print(process.env), print(env), print(unset), Bun.spawnSync(["printenv", "REMOVED"], { env }).stdout.toString()];
  },
  "an invalid URL has a code": () => thrown(() => new URL("no scheme"), "name", "code"),
  "the encoding of a program's input": () => spawnSync("cat", { input: "é", encoding: "latin1" }).stdout,
  "a timeout without pipes"() {
    const late = spawnSync("sleep", ["60"], { timeout: 50, stdio: "ignore" });
    const early = spawnSync("echo", { timeout: 60_000, stdio: "ignore" });
    return [(late.error as NodeJS.ErrnoException).code, late.signal, late.output[0], early.status, early.error];
  },
  "a filter sees the target as it was written"() {
    const targets: string[] = [];
    fs.cpSync("sub", "out", { recursive: true, filter: (_, to) => targets.push(to) > 0 });
    return targets.sort();
  },
  "a recursive listing follows links"() {
    fs.symlinkSync("sub", "link");
    fs.symlinkSync("absent", "dangling");
    return [tree(), fs.readdirSync(".", { recursive: true, encoding: "utf8" }).sort(), fs.readdirSync(".").sort()];
  },
  async "a file's text and slice"() {
    fs.writeFileSync("wide", Buffer.from("\ufeffaé", "utf16le"));
    return [await Bun.file("wide").text(), await Bun.file("a.txt").slice(0, 4.5).text()];
  },
  async "a final slash names a folder"() {
    fs.symlinkSync("sub", "link");
    const failures = [
      await fails(() => fs.renameSync("a.txt", "archive/")),
      await fails(() => fs.writeFileSync("new/", "x")),
      await fails(() => fs.writeFileSync("a.txt/", "x")),
      await fails(() => fs.copyFileSync("a.txt", "copies/")),
      await fails(() => fs.unlinkSync("b.txt/")),
      await fails(() => fs.unlinkSync("link/")),
      await fails(() => text("a.txt/")),
      await fails(() => Bun.$`mv a.txt archive/`.quiet()),
    ];
    const facts = [fs.lstatSync("link/").isDirectory(), fs.existsSync("a.txt/"), fs.readdirSync("sub/").sort()];
    fs.unlinkSync("link");
    fs.mkdirSync("made/");
    fs.mkdirSync("made/more/deeply/", { recursive: true });
    fs.renameSync("made/", "moved/");
    fs.rmSync("sub/", { recursive: true });
    return [failures, facts, tree(), text("a.txt")];
  },
  async "two dots leave the folder that a link leads to"(folder) {
    fs.symlinkSync("sub/deep", "link");
    fs.writeFileSync("link/../a.txt", "new");
    fs.rmSync("typo/../sub", { recursive: true, force: true });
    const failures = [await thrown(() => text("typo/../a.txt"), "code"), await thrown(() => text("a.txt/../a.txt"), "code")];
    return [text("a.txt"), text("sub/a.txt"), text(`${folder}/link/../c.txt`), failures];
  },
  async "copying loses nothing and keeps the mode"() {
    fs.linkSync("a.txt", "twin");
    fs.copyFileSync("a.txt", "twin");
    const fromFolder = await fails(() => fs.copyFileSync("sub", "b.txt"));
    const exclusive = await thrown(() => fsp.copyFile("a.txt", "b.txt", fs.constants.COPYFILE_EXCL), "code");
    fs.chmodSync("a.txt", 0o755);
    fs.chmodSync("sub/c.txt", 0o600);
    await promisify(fs.copyFile)("a.txt", "sub/c.txt");
    return [text("a.txt"), fromFolder, exclusive, text("b.txt"), mode("sub/c.txt")];
  },
  async "copying to a bare name"() {
    fs.cpSync("a.txt", "one.txt");
    await fsp.cp("sub", "two", { recursive: true });
    await promisify(fs.cp as (...args: unknown[]) => void)("sub", "three/four", { recursive: true });
    return tree();
  },
  async "a copied link leads where the original does"() {
    fs.symlinkSync("../c.txt", "sub/deep/link");
    fs.cpSync("sub", "one", { recursive: true });
    await fsp.cp("./sub/.", "two", { recursive: true });
    return [text("one/deep/link"), text("two/deep/link")];
  },
  async "copying upward, through a filter"() {
    process.chdir("sub");
    const seen: string[] = [];
    const filter = (from: string, to: string) => seen.push(`${from} ${to}`) > 0 && from !== "deep";
    fs.cpSync(".", "../one", { recursive: true, filter });
    await fsp.cp("../sub/", "deep/../../two", { recursive: true, filter });
    process.chdir("..");
    return [seen.sort(), tree()];
  },
  async "access follows a link"() {
    fs.symlinkSync("absent", "dangling");
    fs.symlinkSync("a.txt", "link");
    return [
      await thrown(() => fs.accessSync("dangling"), "code"),
      await thrown(() => fsp.access("dangling"), "code"),
      await thrown(() => fs.accessSync("link", fs.constants.X_OK), "code"),
      await thrown(() => fsp.access("link", fs.constants.R_OK), "code"),
    ];
  },
  async "any view of a buffer is its bytes"() {
    const { buffer } = new TextEncoder().encode("01234567");
    const [wide, view, read] = [new Uint16Array(buffer, 2, 2), new DataView(buffer, 5, 2), new Uint16Array(1)];
    const file = await fsp.open("a.txt", "r+");
    await file.write(wide as never, 0, 4, 3);
    await file.read(read, 0, 2, 4);
    await file.writev([view], 8);
    fs.writevSync(file.fd, [wide, view], 10);
    await file.close();
    return [text("a.txt"), new TextDecoder().decode(read)];
  },
  async "bad options leave the file whole"() {
    const failures = [
      await fails(() => fsp.writeFile("a.txt", "x", "utf-9" as never)),
      await fails(() => fsp.writeFile("a.txt", "x", { flush: "yes" as never })),
      await fails(() => fs.writeFileSync("a.txt\0", "x")),
    ];
    await promisify(fs.writeFile)(Buffer.from("b.txt"), "x");
    return [failures, text("a.txt"), text("b.txt")];
  },
  async "making folders passes no dangling link"() {
    fs.symlinkSync("absent", "dangling");
    const make = (path: string) => () => fs.mkdirSync(path, { recursive: true });
    const failures = [await fails(make("dangling")), await fails(make("dangling/below")), await thrown(make("a.txt/below"), "code")];
    make("one/two/../../three/../four")();
    return [failures, fs.readdirSync(".").sort(), fs.readdirSync("one")];
  },
  async removing() {
    const unlinked = await thrown(() => fs.unlinkSync("sub/deep"), "code");
    fs.rmSync("", { recursive: true, force: true });
    const full = await fails(() => fsp.rmdir("sub"));
    await promisify(fs.rmdir)("sub/deep");
    fs.rmdirSync("sub", { recursive: true } as never);
    return [unlinked, full, tree()];
  },
  async "opening a folder with options"() {
    const names = [];
    for await (const entry of await fsp.opendir("sub", { encoding: "utf8" })) names.push(entry.name);
    return names.sort();
  },
  "an open file as a program's input"() {
    fs.writeFileSync("lines", "b\na\n");
    const input = () => fs.openSync("lines", "r");
    execFileSync("sort", { stdio: [input(), fs.openSync("sorted", "w"), "pipe"] });
    return [
      text("sorted"),
      execSync("wc -l", { stdio: [input(), "pipe", "pipe"], encoding: "utf8" }),
      Bun.spawnSync(["cat"], { stdin: input() }).stdout.toString(),
      Bun.spawnSync(["cat"], { stdin: Bun.file("lines") }).stdout.toString(),
    ];
  },
  "a slice as a program's input": () => new Response(Bun.spawn(["cat"], { stdin: Bun.file("a.txt").slice(0, 4) }).stdout).text(),
  async "a shell gets the arguments unquoted"() {
    spawnSync("echo", ["hi", ">", "out"], { shell: true });
    const globbed = await promisify(execFile)("echo", ["*.txt"], { shell: true });
    const plain = await promisify(execFile)("echo", ["*.txt"]);
    return [text("out"), globbed.stdout, plain.stdout, execFileSync("echo a", ["b"], { shell: true, encoding: "utf8" })];
  },
};

export default cases(Object.fromEntries(Object.entries(inFolder).map(([name, run]) => [name, (folder: string) => {
  process.chdir(folder);
  return run(folder);
}])));
