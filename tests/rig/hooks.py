"""Hook payloads of the session `s`, and what `hydrad-hook` answers to them."""

import json


def payload(home, event, **fields):
    where = {"session_id": "s", "transcript_path": f"{home.projects}/p/s.jsonl"}
    return {**where, "hook_event_name": event, **fields}


CODEX = "--agent", "codex"


def answer(home, run, event, *args, **fields):
    printed = home.hook(payload(home, event, **fields), *args, env={"HYDRAD_RUN": run})
    return json.loads(printed or "{}")


def denied(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


def send_step_end(daemon, run, patience):
    """Send a hook without waiting, and return the connection on which its answer will come."""
    sent = json.dumps(payload(daemon, "PostToolBatch")).encode()
    hook = daemon.connect()
    hook.send({"op": "hook", "size": len(sent), "run": run, "patience": patience})
    hook.send(sent + b"{}\n")
    assert hook.lines.readline().startswith(b"?")
    return hook
