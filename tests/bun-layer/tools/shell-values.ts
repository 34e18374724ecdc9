// Cases for Bun's shell interpolation and results, which must give the same results under toolhost and Bun.
import { $ } from "bun";
import fs from "node:fs";
import { cases, thrown } from "../cases.ts";

const AWKWARD = [
  "a b",
  "",
  "*.txt",
  "~",
  "$HOME",
  "$(touch made)",
  "`touch made`",
  "; touch made",
  "> made",
  "a\nb",
  "'",
  '"',
  "\\",
  "{a,b}",
  "# x",
  "if",
  "A=1",
  "\uE0000\uE001",
  "\u4e2d\u6587",
];

export default cases({
  async "strings are single words"(folder) {
    const seen = [];
    for (const value of AWKWARD) {
      seen.push(await $`printf '[%s]' ${value} x${value}y "q${value}r" 's${value}t'`.cwd(folder).text());
    }
    return [seen, fs.existsSync(`${folder}/made`)];
  },
  "other values": () =>
    $`printf '[%s]' ${1} ${true} ${null as never} ${[]} ${["a b", ["c"]]} ${new URL("file:///x")}`.text(),
  "an array as the command": () => $`${["printf", "%s-", "a b", "c"]}`.text(),
  "a string as the command is not split": async () => (await $`${"echo a"}`.quiet().nothrow()).stderr.toString(),
  "a value before a glob": (folder) => $`echo ${folder}/sub/*.txt`.text(),
  "a value in an assignment": () => $`X=${"a b; c"} printenv X`.text(),
  "a value as the redirect": async (folder) => {
    await $`echo hi > ${`${folder}/a b`}`;
    return fs.readFileSync(`${folder}/a b`, "utf8");
  },
  "echo of a line": () => $`echo ${"line\n"}`.text(),
  "raw text": () => $`echo ${{ raw: "a | tr a b" }}`.text(),
  "a plain object": () => thrown(() => $`echo ${{} as never}`, "message"),
  "a null byte": () => thrown(() => $`echo ${"a\0b"}`),
  "a syntax error": () => thrown(() => $`echo 'a`),
  "input from objects": async (folder) => [
    await $`cat < ${Buffer.from("buffer")}`.text(),
    await $`cat < ${new Blob(["blob"])}`.text(),
    await $`cat < ${new Response("response")}`.text(),
    await $`cat < ${Bun.file(`${folder}/a.txt`)}`.text(),
  ],
  "output to objects": async (folder) => {
    const buffer = Buffer.alloc(5, ".");
    await $`printf abc > ${buffer}`;
    await $`echo file > ${Bun.file(`${folder}/out`)}`;
    return [buffer.toString(), fs.readFileSync(`${folder}/out`, "utf8")];
  },
  readers: async () => [
    await $`echo '{"a":1}'`.json(),
    await Array.fromAsync($`echo a; echo b`.lines()),
    await (await $`echo blob`.blob()).text(),
    (await $`echo ab`.arrayBuffer()).byteLength,
    await $`echo ab`.text("hex"),
    (await $`echo out`.quiet()).text(),
    Object.keys(await $`true`),
  ],
  async ShellError() {
    const error = await $`sh -c 'echo o; echo e >&2; exit 2'`.quiet().catch((error) => error);
    const { name, message, exitCode, stdout, stderr } = error;
    return [
      error instanceof $.ShellError,
      error instanceof Error,
      name,
      message,
      exitCode,
      `${stdout}${stderr}`,
      error.text(),
    ];
  },
  throws: async () => [
    (await $`false`.throws(false)).exitCode,
    await thrown(() => $`false`.nothrow().throws(true), "exitCode"),
  ],
  env: () => $`echo $A; printenv A`.env({ ...process.env, A: "1" }).text(),
  "env replaces": () => $`echo "[$HOME]"`.env({ A: "1" }).text(),
  "a missing folder": (folder) => thrown(() => $`pwd`.cwd(`${folder}/nowhere`).quiet(), "code"),
  async "nothing runs until awaited"(folder) {
    const pending = $`touch made`.cwd(folder);
    await $`true`;
    const before = fs.existsSync(`${folder}/made`);
    await pending;
    return [before, fs.existsSync(`${folder}/made`), pending instanceof Promise];
  },
  "a shell with its own defaults": async (folder) => {
    const shell = new $.Shell().cwd(folder).nothrow();
    return await shell`cat a.txt; false`.text();
  },
  "large output": async () => (await $`head -c 5000000 /dev/zero`.quiet()).stdout.length,
  escape: () => ["a b", "a", "", "a'b$\"", "1"].map($.escape),
  braces: () => $.braces("a{b,c{d,e}}"),
});
