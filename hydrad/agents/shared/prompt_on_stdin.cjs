// Makes sure that Gemini CLI or Qwen Code gets the prompt that waits on its standard input.
//
// Either client starts a timer as it begins to listen, and takes the input for empty if the timer
// fires first. On a busy machine it does, although all of the input is there. This script reads the
// input at the moment that the client listens, so the client has it before any timer can fire.
"use strict";
const fs = require("fs");

// The client restarts itself with the same input. Its MCP servers load this file too, but have
// another input, which may never end. The first process notes which input is the prompt.
const { dev, ino } = fs.fstatSync(0, { bigint: true });
const input = `${dev}:${ino}`;
if (process.env.HYDRAD_PROMPT_INPUT === "") process.env.HYDRAD_PROMPT_INPUT = input;

if (process.env.HYDRAD_PROMPT_INPUT === input) {
  process.stdin.on("newListener", function readAll(event) {
    if (event !== "readable") return;
    process.stdin.off("newListener", readAll);
    const prompt = fs.readFileSync(0);
    if (prompt.length) process.stdin.push(prompt);
    hideFromTools();
  });
}

function hideFromTools() {
  const ours = / ?--require="[^"]*prompt_on_stdin\.cjs"/;
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || "").replace(ours, "");
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
  delete process.env.HYDRAD_PROMPT_INPUT;
}
