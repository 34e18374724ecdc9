// Cases for Bun's child processes, which must give the same results under toolhost and Bun.
import fs from "node:fs";
import { cases, thrown } from "../cases.ts";

const ending = async (child: Bun.Subprocess) => [await child.exited, child.exitCode, child.signalCode, child.killed];

export default cases({
  async "streams and status"() {
    const child = Bun.spawn(["sh", "-c", "echo o; echo e >&2; exit 3"], { stderr: "pipe" });
    const before = [child.exitCode, child.killed, child.pid > 0, child.stdout instanceof ReadableStream];
    return [before, await new Response(child.stdout).text(), await child.stderr.text(), await ending(child)];
  },
  async "a start that fails says why"(folder) {
    const failures = [];
    for (const start of [Bun.spawn, Bun.spawnSync]) {
      for (const [program, cwd] of [["echo", "a.txt"], ["echo", "absent"], ["./a.txt", ""], ["./a.txt/below", ""], ["./sub", ""]]) {
        failures.push(await thrown(() => start([program], { cwd: `${folder}/${cwd}` }), "code", "errno", "message"));
      }
    }
    return failures;
  },
  async "output waits for a late reader"() {
    const child = Bun.spawn(["head", "-c", "1000000", "/dev/zero"]);
    await child.exited;
    return (await child.stdout.bytes()).length;
  },
  async "a reader sees output as it comes"() {
    const child = Bun.spawn(["cat"], { stdin: "pipe" });
    const reader = child.stdout.getReader();
    child.stdin.write("first");
    child.stdin.flush();
    const first = new TextDecoder().decode((await reader.read()).value);
    child.stdin.end();
    return [first, (await reader.read()).done, await child.exited];
  },
  json: () => Bun.spawn({ cmd: ["echo", "[1]"] }).stdout.json(),
  "cwd and env": (cwd) => Bun.spawn(["sh", "-c", "pwd; echo $A$HOME"], { cwd, env: { A: "1" } }).stdout.text(),
  "ignored streams": async () => {
    const child = Bun.spawn(["echo", "a"], { stdout: "ignore" });
    return [child.stdin, child.stdout, child.stderr, await child.exited];
  },
  "kinds of input": (folder) =>
    Promise.all(
      [Buffer.from("buffer"), new Blob(["blob"]), new Response("response"), Bun.file(`${folder}/a.txt`), null]
        .map((stdin) => Bun.spawn(["cat"], { stdin }).stdout.text()),
    ),
  "one child into another": () =>
    Bun.spawn(["tr", "a", "b"], { stdin: Bun.spawn(["echo", "aa"]).stdout }).stdout.text(),
  async "output to a file"(folder) {
    await Bun.spawn(["echo", "saved"], { stdout: Bun.file(`${folder}/out`) }).exited;
    return fs.readFileSync(`${folder}/out`, "utf8");
  },
  kill() {
    const child = Bun.spawn(["sleep", "60"]);
    child.kill();
    return ending(child);
  },
  timeout: () => ending(Bun.spawn(["sleep", "60"], { timeout: 20, killSignal: "SIGKILL" })),
  signal() {
    const controller = new AbortController();
    const child = Bun.spawn(["sleep", "60"], { signal: controller.signal });
    controller.abort();
    return ending(child);
  },
  onExit: () =>
    new Promise((resolve) =>
      Bun.spawn(["sh", "-c", "exit 2"], { onExit: (_, code, signal) => resolve([code, signal]) })
    ),
  failures: async (folder) => [
    await thrown(() => Bun.spawn(["no-such-program"]), "code", "message"),
    await thrown(() => Bun.spawnSync(["no-such-program"]), "code", "message"),
    await thrown(() => Bun.spawnSync(["./no-such-program"]), "code", "message"),
    await thrown(() => Bun.spawn(["cat"], { cwd: `${folder}/nowhere` }), "code"),
    await thrown(() => Bun.spawn([]), "name", "message"),
    await thrown(() => Bun.spawn("ls" as never), "name", "message"),
  ],
  sync() {
    const { exitCode, success, stdout, stderr } = Bun.spawnSync(["sh", "-c", "cat; echo e >&2; exit 1"], {
      stdin: Buffer.from("in"),
    });
    return [exitCode, success, Buffer.isBuffer(stdout), stdout.toString(), stderr.toString()];
  },
  "sync output has no default limit": () =>
    Bun.spawnSync({ cmd: ["head", "-c", "3000000", "/dev/zero"] }).stdout.length,
  "sync timeout"() {
    const { exitCode, signalCode, success, exitedDueToTimeout } = Bun.spawnSync(["sleep", "60"], { timeout: 20 });
    return [exitCode, signalCode, success, exitedDueToTimeout];
  },
  which: (
    folder,
  ) => [Bun.which("sh")?.endsWith("/sh"), Bun.which("no-such-program"), Bun.which("sh", { PATH: folder })],
});
