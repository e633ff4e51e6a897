import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readlinkSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

// A build from source or Nix names its database after its channel, which no variable tells.
const channelDatabase = () => {
  for (const descriptor of existsSync("/proc/self/fd") ? readdirSync("/proc/self/fd") : []) {
    try {
      const name = /\/(opencode-[^/]+\.db)$/.exec(readlinkSync(`/proc/self/fd/${descriptor}`));
      if (name) return name[1];
    } catch {} // it has been closed meanwhile
  }
};

export const Hydrad = async ({ client, directory }) => {
  if (process.env.HYDRAD_PROBE) console.log(JSON.stringify({ hydrad: command.at(-1) }));

  const { HOME, XDG_DATA_HOME } = process.env;
  const OPENCODE_DB = process.env.OPENCODE_DB || channelDatabase();
  const where = { cwd: directory, place: { HOME, XDG_DATA_HOME, OPENCODE_DB } };
  const [lineages, started, answered] = [new Map(), new Map(), new Set()];
  let compaction;

  // Only the terminal's interface shows a toast, and it runs plugins in a worker thread.
  const show = (message) => {
    if (!message) return;
    if (isMainThread) return console.error(message);
    client.tui.showToast({ body: { message, variant: "warning", duration: 30_000 } }).catch(() => {});
  };
  // The client retries an error whose text has a 500 in it, as a budget's figures may. So the
  // error has none, and the reason is shown apart: in a terminal, after the client's own toast.
  const endTurn = (reason) => {
    if (isMainThread) show(reason);
    else setTimeout(show, 300, reason);
    throw new Error("hydrad has ended this turn. See `hydrad budgets`.");
  };

  const lineage = async (id) => {
    if (!lineages.has(id)) {
      const { data } = await client.session.get({ path: { id }, throwOnError: true });
      lineages.set(id, [id, ...(data.parentID ? await lineage(data.parentID) : [])]);
    }
    return lineages.get(id);
  };
  const tell = async (event, { sessionID: id, tool, callID: call }, more) => {
    const who = async () => ({ lineage: await lineage(id), ...where });
    if (!started.has(id)) started.set(id, ask("start", who));
    await started.get(id);
    return ask(event, async () => ({ ...(await who()), tool, call, ...more }));
  };
  const obey = ({ refuse, notice }) => {
    show(notice);
    if (refuse) throw new Error(refuse);
  };
  // It blocks. The client awaits no event, so they would overtake each other; and if it can run on
  // while it exits, it leaves a lock behind that holds its next start up for a minute.
  const note = (event, lineage, more) => {
    const input = JSON.stringify({ event, lineage, ...where, ...more });
    try {
      if (!lineage) return;
      const printed = execFileSync(command[0], command.slice(1), { input, stdio: "pipe" });
      const { refuse, notice } = JSON.parse(printed);
      show(more?.answered && refuse ? refuse : notice); // a refused turn has shown its error
    } catch {} // also if it has printed nothing
  };

  return {
    config: async (settings) => void ({ compaction } = settings),
    "chat.message": async (input, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (parts.every((part) => part.synthetic)) return; // such as a subagent's result
      const { refuse, gently } = await tell("chat.message", input);
      if (!gently) return;
      // The client shows an error from here as an unknown one, and has emptied its input box.
      const text = typed.map((part) => part.text).join("\n");
      if (!isMainThread) await client.tui.appendPrompt({ body: { text } });
      endTurn(refuse);
    },
    "chat.params": async (input, { maxOutputTokens: reply }) => {
      const { agent, model: { providerID, id, limit } } = input;
      const request = { agent, model: `${providerID}/${id}`, limit, reply, compaction };
      const answer = await tell("chat.params", input, request);
      if (answer.gently) endTurn(answer.refuse);
      obey(answer);
    },
    "tool.execute.before": async (input) => obey(await tell("tool.execute.before", input)),
    "tool.execute.after": async (input, result) => {
      const { advise } = await tell("tool.execute.after", input);
      if (advise && typeof result?.output === "string") result.output += `\n\n${advise}`;
      else if (advise) result?.content?.push?.({ type: "text", text: advise });
    },
    event: async ({ event: { type, properties } }) => {
      const { sessionID: id, part, status } = properties ?? {};
      if (part?.type === "step-finish" && part.reason === "stop") answered.add(part.sessionID);
      if (type === "session.idle") note(type, lineages.get(id), { answered: answered.delete(id) });
      if (type === "session.status" && status?.type === "retry") {
        const { attempt, message, next } = status;
        note(type, lineages.get(id), { retry: { at: Date.now(), next, attempt, message } });
      }
      if (/^permission\.(asked|replied)$/.test(type)) note(type, lineages.get(id));
    },
    dispose: async () => {
      for (const lineage of lineages.values()) if (lineage.length === 1) note("dispose", lineage);
      lineages.clear();
    },
  };
};
