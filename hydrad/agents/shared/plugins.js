// Written by hydrad, and removed by `hydrad uninstall`. It passes events on, and decides nothing.
import { execFile } from "node:child_process";

const { command, mustAnswer, unset } = SETTINGS;

// Resolves to { refuse, gently, advise, notice }. `gently` marks a refusal after which the session
// is to go on, `advise` is for the model, and `notice` is for the person.
// It never rejects: only a run's budget may turn a fault into a refusal.
const ask = async (event, gather) => {
  try {
    const payload = JSON.stringify({ event, ...(await gather()) });
    const printed = await new Promise((resolve, reject) => {
      const done = (error, output) => (error ? reject(error) : resolve(output));
      execFile(command[0], command.slice(1), done).stdin.on("error", () => {}).end(payload);
    });
    return JSON.parse(printed.trim() || "{}");
  } catch (error) {
    return mustAnswer ? { refuse: `hydrad: its hook failed: ${error.message}` } : {};
  }
};

for (const name of unset) delete process.env[name];
