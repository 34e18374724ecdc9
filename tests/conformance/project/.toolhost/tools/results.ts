// One tool for each kind of result, and for what a tool can say while it runs.
import { type Block, content, defineTool } from "toolhost";

const data = btoa("not real media");
const image: Block = { type: "image", data, mimeType: "image/png" };
const resource: Block = { type: "resource", resource: { uri: "test://enclosed", mimeType: "text/plain", text: "Hello" } };

const returning = (name: string, result: unknown) => defineTool({ name, description: "Returns a fixed result", run: () => result });

export const text = returning("test_simple_text", "Hello");
export const picture = returning("test_image_content", content(image));
export const audio = returning("test_audio_content", content({ type: "audio", data, mimeType: "audio/wav" }));
export const embedded = returning("test_embedded_resource", content(resource));
export const mixed = returning("test_multiple_content_types", content("Hello", image, resource));

export const error = defineTool({
  name: "test_error_handling",
  description: "Always fails",
  run() {
    throw new Error("it failed, as it should");
  },
});

const pause = () => new Promise((resolve) => setTimeout(resolve, 50));

export const progress = defineTool({
  name: "test_tool_with_progress",
  description: "Reports progress three times",
  async run({ ctx }) {
    for (const done of [0, 50, 100]) {
      ctx.progress(done, 100);
      await pause();
    }
    return "Done";
  },
});

const logging = (name: string) =>
  defineTool({
    name,
    description: "Logs three lines",
    async run({ ctx }) {
      for (const step of ["starting", "working", "finishing"]) {
        ctx.log.info(step);
        await pause();
      }
      return "Done";
    },
  });

export const logged = logging("test_tool_with_logging");
export const loggedOnRequest = logging("test_logging_tool");
