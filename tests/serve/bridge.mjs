// Lets the Rust tests drive an official client: one JSON command a line in, one report a line out.
// Usage: node bridge.mjs FLAVOUR TARGET
import { createInterface } from "node:readline";
import { connect } from "./official.mjs";

let [changes, forms, choice] = [0, [], null];
const { client, call } = await connect(process.argv[2], process.argv[3], {
  onChange: () => void changes++,
  onForm({ message }) {
    forms.push(message);
    return { action: "accept", content: choice ? { choice } : {} };
  },
});

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  const progress = [];
  [forms, choice] = [[], command.choice];
  const onprogress = (update) => progress.push(update.progress);
  const result = await (command.call ? call(command.call, { onprogress }) : client.listTools());
  console.log(JSON.stringify({ result, changes, forms, progress }));
}
await client.close();
