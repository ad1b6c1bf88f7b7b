import { readFileSync } from "node:fs";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const read_file = tool({
  description: "Read a file.",
  inputSchema: z.object({ file_path: z.string() }),
  execute: ({ file_path }) => readFileSync(file_path, "utf8"),
});

for (const model of [openai("gpt-5.5"), anthropic("claude-sonnet-4-6")]) {
  const options = { model, tools: { read_file }, stopWhen: stepCountIs(3) };
  console.log((await generateText({ ...options, prompt: "Who owns notes.txt?" })).text);
  console.log(await streamText({ ...options, prompt: "Whom do I ask about notes.txt?" }).text);
}
