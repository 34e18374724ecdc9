// Types for a tool's environment: Node, imports of text and data files, `import.meta` and Web names.

/// <reference types="node" />

declare module "*.txt" {
  const text: string;
  export default text;
}

declare module "*.md" {
  const text: string;
  export default text;
}

declare module "*.html" {
  export { default } from "*.txt";
}

declare module "*.sql" {
  export { default } from "*.txt";
}

// A data file exports its parsed value and each top-level key, whose types only the file knows.
declare module "*.toml";
declare module "*.yaml";
declare module "*.yml";

interface ImportMeta {
  /** This file's folder. */
  readonly dir: string;
  /** This file's name. */
  readonly file: string;
  /** This file's path. */
  readonly path: string;
  readonly env: NodeJS.ProcessEnv;
}

// Web names that Node's declarations have only as values, or not at all.
type BodyInit = NonNullable<RequestInit["body"]>;
type HeadersInit = NonNullable<RequestInit["headers"]>;
type RequestInfo = Request | string;
type BufferSource = import("node:crypto").webcrypto.BufferSource;
type CryptoKey = import("node:crypto").webcrypto.CryptoKey;
type TextDecoder = import("node:util").TextDecoder;
type TextEncoder = import("node:util").TextEncoder;
