declare module "ext:core/ops" {
  /** The JSON of a parsed command line. Throws on a syntax error. */
  export function op_toolhost_parse_shell(line: string): string;
  /** Where a program is, searching `path` or else the sandbox's own PATH. Needs no read grant. */
  export function op_toolhost_which(name: string, path: string | null): string | null;
}
