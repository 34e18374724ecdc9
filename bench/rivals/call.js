// Usage: call.js TOOL JSON. The least that a one-shot call can do: import, parse, call.
import { z } from "zod";

const { args, execute } = (await import(`./.opencode/tools/${process.argv[2]}.ts`)).default;
console.log(await execute(z.object(args).parse(JSON.parse(process.argv[3])), {}));
