// Cases for Bun's file and glob APIs, which must give the same results under toolhost and Bun.
import { file, Glob, write } from "bun";
import fs from "node:fs";
import fsp from "node:fs/promises";
import { cases, thrown } from "../cases.ts";

const PATTERNS = [
  "*",
  "**",
  "**/*.txt",
  "./*.txt",
  "sub/**",
  ".*",
  "{sub,x}/*",
  "**/*.{txt,md}",
  "?.txt",
  "[!a].txt",
  "a.txt",
  "*/c.txt",
  "nowhere/*",
];

const MATCHES = [
  ["*.ts", "a.ts"],
  ["*.ts", "a/b.ts"],
  ["*", ".dot"],
  ["**/*.ts", "a.ts"],
  ["**/*.ts", "a/b/c.ts"],
  ["a/**", "a/b/c"],
  ["a/**/b", "a/b"],
  ["{a,b{c,d}}.js", "bd.js"],
  ["[a-c]?", "bx"],
  ["[^a-c]", "b"],
  ["!*.ts", "a.js"],
  ["\\*", "*"],
  ["a+b$.c", "a+b$.c"],
  ["a.c", "abc"],
] as const;

export default cases({
  async reading(folder) {
    const text = file(`${folder}/a.txt`);
    return [
      text.name,
      text.size,
      text.type,
      text instanceof Blob,
      await text.text(),
      [...await text.bytes()],
      (await text.arrayBuffer()).byteLength,
      await text.slice(3, 6).text(),
      await text.slice(-4).text(),
      await new Response(text.stream()).text(),
      (await text.stat()).isFile(),
    ];
  },
  async "JSON with a byte order mark"(folder) {
    fs.writeFileSync(`${folder}/a.json`, '\uFEFF{"a":1}');
    return await file(new URL(`file://${folder}/a.json`)).json();
  },
  async "what is not there"(folder) {
    const absent = file(`${folder}/nowhere`);
    return [
      await absent.exists(),
      absent.size,
      absent.lastModified,
      await thrown(() => absent.text(), "code", "message"),
      await file(`${folder}/sub`).exists(),
      await thrown(() => file(`${folder}/sub`).text(), "code"),
    ];
  },
  types: () =>
    ["a.json", "a.ts", "a.md", "a.png", "a", "a.html", "a.yaml", "a.pdf", "a.jpg"].map((name) => file(name).type),
  async "as a body"(folder) {
    const form = new FormData();
    form.append("upload", file(`${folder}/a.txt`), "a.txt");
    const sent = (await new Response(form).formData()).get("upload") as File;
    return [
      await new Response(file(`${folder}/a.txt`)).text(),
      await sent.text(),
      await new Blob([file(`${folder}/b.txt`)]).text(),
    ];
  },
  async writing(folder) {
    const seen = [];
    for (
      const data of [
        "\u00e9",
        Buffer.from("buffer"),
        new Blob(["blob"]),
        new Response("response"),
        file(`${folder}/a.txt`),
      ]
    ) {
      await write(`${folder}/new/er/out`, data as string);
      seen.push(fs.readFileSync(`${folder}/new/er/out`, "utf8"));
    }
    return [seen, await write(file(`${folder}/out`), "\u00e9")];
  },
  "no folders on request": (folder) => thrown(() => write(`${folder}/x/y`, "", { createPath: false }), "code"),
  async "writer and delete"(folder) {
    const target = file(`${folder}/out`);
    const writer = target.writer();
    writer.write("a");
    writer.write(Buffer.from("b"));
    await writer.end();
    const content = fs.readFileSync(`${folder}/out`, "utf8");
    await target.delete();
    return [content, fs.existsSync(`${folder}/out`)];
  },
  "exists of fs/promises": async (folder) => [await fsp.exists(`${folder}/sub`), await fsp.exists(`${folder}/nowhere`)],
  ...Object.fromEntries(PATTERNS.map((pattern) => [`scan ${pattern}`, async (cwd: string) => [
    [...new Glob(pattern).scanSync(cwd)].sort(),
    (await Array.fromAsync(new Glob(pattern).scan({ cwd, onlyFiles: false, dot: true, absolute: true }))).sort(),
  ]])),
  "scan an absolute pattern": (folder) => [...new Glob(`${folder}/*.txt`).scanSync()].sort(),
  "scan a missing folder": (folder) => thrown(() => [...new Glob("*").scanSync(`${folder}/nowhere`)], "code"),
  "scan links"(cwd) {
    fs.symlinkSync("sub", `${cwd}/folder-link`);
    fs.symlinkSync("a.txt", `${cwd}/file-link`);
    const scan = (pattern: string, followSymlinks: boolean) =>
      [...new Glob(pattern).scanSync({ cwd, followSymlinks })].sort();
    return [scan("**/*", false), scan("**/*", true), scan("folder-link/*", false)];
  },
  match: () => MATCHES.map(([pattern, text]) => new Glob(pattern).match(text)),
});
