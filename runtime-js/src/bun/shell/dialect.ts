// Rewrites Bun's shell dialect into the one that the parser reads. They differ
// in backslashes, a lone `$` or `~`, spaces before redirects, and `if`.

/**
 * The parser has no `if`, so one is passed through it as a subshell whose
 * clauses each begin with a command made of this mark and the keyword.
 */
export const KEYWORD_MARK = "\uE002";

function encodeKeyword(keyword: string): string {
  if (keyword === "fi") return ")";
  return `${keyword === "if" ? "(" : ""}${KEYWORD_MARK}${keyword};`;
}

const WORD_START = String.raw`(?<=^|[\s;&|(])`;

/** A sticky expression that reads one token, in a group named after its kind. */
function lexer(kinds: Record<string, string>): RegExp {
  const groups = Object.entries(kinds).map(([kind, source]) => `(?<${kind}>${source})`);
  return new RegExp([...groups, "[^]"].join("|"), "uy");
}

const CONTINUATION = String.raw`\\\r?\n`;
const LONE_DOLLAR = String.raw`\$(?![\w(])`;

const UNQUOTED = lexer({
  dropped: `${CONTINUATION}|${WORD_START}#[^\\n]*`,
  escaped: String.raw`\\[^\uE000]`,
  verbatim: String.raw`'[^']*'|${WORD_START}\d[<>]+&?|(?<=^|[\s=<>])~(?=$|[\s/;&|)])`,
  literal: String.raw`${LONE_DOLLAR}|[\\~#]|\.\.`,
  keyword: String.raw`${WORD_START}(?:if|then|elif|else|fi)(?=$|[\s;&|)<>])`,
  redirect: "&?[<>]+[&|]?",
  opener: String.raw`\$?\(|"`,
  closer: String.raw`\)`,
});

const QUOTED = lexer({
  dropped: CONTINUATION,
  escaped: '\\\\[$`"\\\\]',
  literal: String.raw`${LONE_DOLLAR}|[\\~]`,
  opener: String.raw`\$\(`,
  closer: '"',
});

/** `toPlaceholder` returns a placeholder for text that the parser must not interpret. */
export function adaptDialect(source: string, toPlaceholder: (text: string) => string): string {
  const open: string[] = [];
  let atCommand = true;
  let line = "";
  for (let at = 0; at < source.length;) {
    const tokens = open.at(-1) === '"' ? QUOTED : UNQUOTED;
    tokens.lastIndex = at;
    const { 0: token, groups: kind = {} } = tokens.exec(source)!;
    at += token.length;

    let text = token;
    if (kind.dropped) text = "";
    else if (kind.escaped) text = toPlaceholder(token.slice(1));
    else if (kind.literal) text = toPlaceholder(token);
    else if (kind.redirect) text = ` ${token}`;
    else if (kind.keyword && atCommand) text = encodeKeyword(token);
    else if (kind.opener) open.push(token);
    else if (kind.closer) open.pop();

    line += text;
    if (/[^ \t\r]/.test(text)) atCommand = /[\n;&|(]$/.test(text) && !kind.redirect;
  }
  return line;
}
