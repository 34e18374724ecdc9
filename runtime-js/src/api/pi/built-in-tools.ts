// pi's built-in tools, which extensions wrap. The bash tool works. The file tools can be registered, but throw when
// run.

import { Buffer } from "node:buffer";
import { refuseInCall } from "../../formats/absent.ts";
import { run } from "./exec.ts";

interface Spawn {
  command: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
}

interface ExecOptions {
  onData(bytes: Buffer): void;
  signal?: AbortSignal | undefined;
  /** In seconds. */
  timeout?: number | undefined;
  env?: NodeJS.ProcessEnv;
}

interface BashOperations {
  exec(command: string, cwd: string, options: ExecOptions): Promise<{ exitCode: number | null }>;
}

interface BashOptions {
  operations?: BashOperations;
  shellPath?: string;
  commandPrefix?: string;
  spawnHook?(spawn: Spawn): Spawn;
}

export function createLocalBashOperations({ shellPath = "bash" }: BashOptions = {}): BashOperations {
  return {
    async exec(command, cwd, { timeout, ...options }) {
      const { code, killed } = await run(shellPath, ["-c", command], { ...options, cwd, timeoutMs: timeout && timeout * 1000 });
      if (killed) throw new Error(options.signal?.aborted ? "Command aborted" : `Command timed out after ${timeout} seconds`);
      return { exitCode: code };
    },
  };
}

export function createBashTool(cwd: string, options: BashOptions = {}): object {
  const { operations = createLocalBashOperations(options), commandPrefix, spawnHook = (spawn) => spawn } = options;
  return {
    name: "bash",
    label: "bash",
    description: "Runs a bash command in the project, and returns what it printed.",
    parameters: {
      type: "object",
      required: ["command"],
      properties: { command: { type: "string", description: "The command line" }, timeout: { type: "number", description: "A time limit in seconds" } },
    },
    async execute(_id: string, { command, timeout }: { command: string; timeout?: number }, signal?: AbortSignal) {
      const spawn = spawnHook({ command: commandPrefix ? `${commandPrefix}\n${command}` : command, cwd, env: { ...process.env } });
      const chunks: Buffer[] = [];
      const failure = await operations.exec(spawn.command, spawn.cwd, { onData: (bytes) => void chunks.push(bytes), signal, timeout, env: spawn.env }).then(
        ({ exitCode }) => (exitCode === 0 ? "" : `Command exited with code ${exitCode}`),
        (error: Error) => error.message,
      );
      const printed = Buffer.concat(chunks).toString();
      if (failure) throw [printed, failure].filter(Boolean).join("\n\n");
      return { content: [{ type: "text", text: printed || "(no output)" }] };
    },
  };
}

export const createBashToolDefinition = createBashTool;

const fileTool = (name: string) => (): object => ({
  name,
  label: name,
  description: `pi's own ${name} tool, which is not available in toolhost.`,
  parameters: { type: "object", properties: {} },
  execute: async () => refuseInCall(`pi's own ${name} tool`),
});

const FILE_TOOLS = ["read", "write", "edit", "grep", "find", "ls"].map(fileTool);
export const [createReadTool, createWriteTool, createEditTool, createGrepTool, createFindTool, createLsTool] = FILE_TOOLS;
export const [
  createReadToolDefinition, createWriteToolDefinition, createEditToolDefinition,
  createGrepToolDefinition, createFindToolDefinition, createLsToolDefinition,
] = FILE_TOOLS;
