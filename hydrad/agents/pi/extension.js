import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { resolve as resolvePath } from "node:path";

// An extension starts another pi by running this one's script, which knows nothing of `-e`. Such a
// call is sent to `pi` on the PATH instead, where the run has put its own.
const throughThePath = {
  apply(start, self, [program, words, ...options]) {
    const isPi = program === process.execPath && words?.[0] === process.argv[1];
    return start.call(self, ...(isPi ? ["pi", words.slice(1)] : [program, words]), ...options);
  },
};
if (mustAnswer) {
  for (const name of ["spawn", "spawnSync", "execFile", "execFileSync"]) {
    childProcess[name] = new Proxy(childProcess[name], throughThePath);
  }
  syncBuiltinESMExports();
}

// The file's path is relative if `--session-dir` is.
const absolute = (file) => file && resolvePath(file);

export default (pi) => {
  let shown; // since the latest input: a turn's hooks all give the same reason for its end
  const show = (context, text) => {
    if (!text || text === shown) return;
    shown = text;
    if (context.hasUI) context.ui.notify(text, "warning");
    else console.error(text);
  };
  const tell = async (event, context, more) => {
    const answer = await ask(event, () => ({
      session: context.sessionManager.getSessionId(),
      file: absolute(context.sessionManager.getSessionFile()),
      cwd: context.cwd,
      model: context.model && `${context.model.provider}/${context.model.id}`,
      window: context.model?.contextWindow,
      idle: context.isIdle(),
      ...more,
    }));
    show(context, answer.gently ? answer.refuse : answer.notice);
    return answer;
  };

  let isNextCallAllowed = false;
  pi.on("input", async ({ text, source }, context) => {
    if (source !== "extension") shown = undefined;
    const { refuse, gently } = await tell("input", context, { source });
    isNextCallAllowed = !refuse && context.isIdle();
    if (!refuse || (gently && source === "extension")) return; // which `context` then stops
    if (!gently) context.ui.notify(refuse, "error");
    else if (source === "interactive") {
      context.ui.setEditorText([text, context.ui.getEditorText()].filter(Boolean).join("\n\n"));
    }
    return { action: "handled" };
  });
  // A queued prompt, a retry or an extension's message leads to a model call with no other hook.
  pi.on("context", async (_, context) => {
    if (!isNextCallAllowed && (await tell("context", context)).gently) context.abort();
    isNextCallAllowed = false;
  });
  pi.on("tool_call", async ({ toolName, toolCallId }, context) => {
    const { refuse } = await tell("tool_call", context, { tool: toolName, calls: [toolCallId] });
    if (refuse) return { block: true, reason: refuse };
  });
  let answered;
  pi.on("turn_end", async ({ message: response, toolResults }, context) => {
    answered = response?.stopReason === "stop";
    if (!toolResults.length) return;
    const calls = toolResults.map((result) => result.toolCallId);
    const texts = toolResults.flatMap((result) => result.content).map((block) => block?.text ?? "");
    const bytes = Buffer.byteLength(texts.join(""));
    const { refuse, advise } = await tell("turn_end", context, { calls, bytes });
    const message = { customType: "hydrad", content: advise, display: true };
    if (advise) pi.sendMessage(message, { deliverAs: "steer" });
    if (refuse) context.abort();
    isNextCallAllowed = true; // or else aborted already
  });
  // The session file has an error's text, but a limit's reset is often only in the headers.
  let refusal;
  pi.on("before_provider_request", () => void (refusal = undefined));
  pi.on("after_provider_response", ({ status, headers }) => {
    const about = Object.entries(headers ?? {}).filter(([name]) => /retry-after|ratelimit/.test(name));
    const time = new Date().toISOString();
    refusal = status === 429 ? { time, headers: Object.fromEntries(about) } : undefined;
  });
  pi.on("agent_settled", async (_, context) => {
    await tell("agent_settled", context, { answered, refusal });
    [answered, refusal] = [false, undefined];
  });
  const events = "session_start ui_prompt_start ui_prompt_end session_shutdown";
  for (const event of events.split(" ")) {
    pi.on(event, async ({ reason }, context) => void (await tell(event, context, { reason })));
  }
};
