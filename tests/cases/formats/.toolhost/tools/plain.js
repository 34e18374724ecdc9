export default {
  description: "Uses plain JSON Schema",
  input: { type: "object", properties: { size: { type: "integer", minimum: 1, default: 5 }, lie: { type: "boolean" } } },
  output: { type: "object", properties: { size: { type: "integer" } }, required: ["size"] },
  run: ({ input }) => (input.lie ? {} : { size: input.size }),
};
