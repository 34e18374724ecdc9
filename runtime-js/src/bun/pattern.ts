// Glob syntax: braces, and patterns as regular expressions.

interface BraceGroup {
  before: string;
  options: string[];
  after: string;
}

/** The first outermost `{a,b}` that `wanted` accepts. */
function findBraces(pattern: string, wanted: (body: string) => boolean): BraceGroup | undefined {
  let depth = 0;
  let cuts: number[] = [];
  for (let at = 0; at < pattern.length; at++) {
    const char = pattern[at];
    if (char === "\\") at++;
    else if (char === "{" && depth++ === 0) cuts = [at];
    else if (char === "," && depth === 1) cuts.push(at);
    else if (char === "}" && depth > 0 && --depth === 0 && wanted(pattern.slice(cuts[0]! + 1, at))) {
      const options = cuts.map((cut, index) => pattern.slice(cut + 1, cuts[index + 1] ?? at));
      return { before: pattern.slice(0, cuts[0]), options, after: pattern.slice(at + 1) };
    }
  }
  return undefined;
}

/** Every pattern that the braces stand for. `wanted` picks the groups to expand. */
export function expandBraces(pattern: string, wanted: (body: string) => boolean): string[] {
  const group = findBraces(pattern, wanted);
  if (!group) return [pattern];
  return group.options.flatMap((option) => expandBraces(group.before + option + group.after, wanted));
}

/** Patterns in which no brace group spans folders, so that each can be split at `/`. */
export function splitAlternatives(pattern: string): string[] {
  return expandBraces(pattern, (body) => body.includes("/") || body.includes("**"));
}

export function escapePattern(text: string): string {
  return text.replace(/[\\*?[\]{}!,]/g, "\\$&");
}

/** The name that a segment spells out, or undefined if it has wildcards. */
export function literalOf(segment: string): string | undefined {
  return /^(?:[^\\*?[{]|\\.)*$/s.test(segment) ? segment.replace(/\\(.)/gs, "$1") : undefined;
}

const TOKEN = /\\(.)|\[([!^]?)(\]?(?:[^\]\\]|\\.)*)\]|\*+|./gsu;

function quote(char: string): string {
  return `\\u{${char.codePointAt(0)!.toString(16)}}`;
}

function classSource(negated: boolean, body: string): string {
  const members = body.replace(
    /\\?(.)(?:-\\?(.))?/gsu,
    (_, from: string, to: string = from) => from <= to ? `${quote(from)}-${quote(to)}` : "",
  );
  return `(?!/)[${negated ? "^" : ""}${members}]`;
}

function segmentSource(segment: string): string {
  const group = findBraces(segment, () => true);
  if (group) {
    return `${segmentSource(group.before)}(?:${group.options.map(segmentSource).join("|")})${
      segmentSource(group.after)
    }`;
  }
  return segment.replace(TOKEN, (token, escaped?: string, negation?: string, members?: string) => {
    if (members !== undefined) return classSource(negation !== "", members);
    if (token.startsWith("*")) return "[^/]*";
    return token === "?" ? "[^/]" : quote(escaped ?? token);
  });
}

function pathSource(pattern: string): string {
  const segments = pattern.split("/");
  return segments.map((segment, index) => {
    const last = index === segments.length - 1;
    if (segment === "**") return last ? ".*" : "(?:.*/)?";
    return segmentSource(segment) + (last ? "" : "/");
  }).join("");
}

/** A test of whole strings against a pattern. Each leading `!` inverts it. */
export function matcherOf(pattern: string): (text: string) => boolean {
  const positive = pattern.replace(/^!+/, "");
  const inverted = (pattern.length - positive.length) % 2 === 1;
  const expression = new RegExp(`^(?:${splitAlternatives(positive).map(pathSource).join("|")})$`, "su");
  return (text) => expression.test(text) !== inverted;
}
