// hydrad's mod for Claude Code. Headless, the client has no status line, and shows its quota only
// to a mod. This adds the quota to the payloads of the hooks that follow a response, in the status
// line's form. It starts no process, and it leaves the hooks' answers as they are.
const withQuota = async ($, payload, next) => {
  const rate_limits = {};
  try {
    for (const { kind, percentUsed, resetsAt } of (await $.session.usage()).rateLimits) {
      const resets_at = Date.parse(resetsAt) / 1000 || null;
      rate_limits[kind] = { used_percentage: percentUsed, resets_at };
    }
  } catch {} // the daemon notices that no quota comes, if a limit needs it
  return next(Object.keys(rate_limits).length ? { ...payload, rate_limits } : payload);
};

export const register = (on) => {
  on("classic.PostToolBatch", withQuota);
  on("classic.SubagentStop", withQuota);
  on("classic.Stop", withQuota);
};
