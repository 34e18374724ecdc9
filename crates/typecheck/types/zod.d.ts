// Types for the built-in zod. This file is left out if a project has a zod that the built-in one cannot replace.

declare module "zod" {
  export * from "built-in-zod";
  export { default } from "built-in-zod";
}

declare module "zod/v4" {
  export * from "built-in-zod/v4";
  export { default } from "built-in-zod/v4";
}

declare module "zod/v4/core" {
  export * from "built-in-zod/v4/core";
}

declare module "zod/v3" {
  export * from "built-in-zod/v3";
  export { default } from "built-in-zod/v3";
}

declare module "zod/mini" {
  export * from "built-in-zod/mini";
}
