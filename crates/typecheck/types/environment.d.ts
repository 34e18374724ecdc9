/// <reference types="node" />

declare module "*.txt" {
  const text: string;
  export default text;
}

declare module "*.md" {
  const text: string;
  export default text;
}

interface ImportMeta {
  /** This file's folder. */
  readonly dir: string;
  /** This file's name. */
  readonly file: string;
  /** This file's path. */
  readonly path: string;
  readonly env: NodeJS.ProcessEnv;
}
