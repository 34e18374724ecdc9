// The parts of the built-in npm packages that this folder uses. `crates/sandbox/src/snapshot/mod.rs` lists them.

declare module "node:/typebox/index.mjs" {
  export const Type: { Unsafe(schema: object): unknown };
}

declare module "node:/diff/index.js" {
  type Versions = [oldName: string, newName: string, before: string, after: string, oldHeader?: string, newHeader?: string, options?: object];
  export const FILE_HEADERS_ONLY: object;
  export function createTwoFilesPatch(...versions: Versions): string;
  export function structuredPatch(...versions: Versions): { hunks: { oldStart: number; newStart: number; lines: string[] }[] };
}
