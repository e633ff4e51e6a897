"""Every model that the installed pi and OpenCode list, replayed where neither can be found."""

import json
import mmap
import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from hydrad.agents.shared.free_models import is_free
from tests.rig.clients import MODULES, binary, program, require
from tests.rig.home import put
from tests.rig.opencode import Database
from tests.rig.replay import replay_file
from tests.rig.transcripts import lines

TIME = "2027-01-02T12:00:00.000Z"
# The clients list these at 0, though each costs what the model that it picks costs.
ROUTERS = {
    *"auto auto-model custom orcarouter/auto typesafe/jev-router vercel/auto".split(),
    *(f"openrouter/{x}" for x in "auto auto-beta auto-code bodybuilder fusion pareto-code".split()),
}
FREE_ONLY_IN_OPENCODE = "huggingface", "zai-org/GLM-4.7-Flash"
PRICE_WITH_PI = """
import { readdirSync, readFileSync } from "node:fs";
const folder = process.argv[1];
const { calculateCost } = await import(`${folder}/models.js`);
for (const file of readdirSync(`${folder}/providers/data`).filter((name) => name[0] !== ".")) {
  const apis = JSON.parse(readFileSync(`${folder}/providers/data/${file}`));
  for (const [key, model] of Object.values(apis).flatMap(Object.entries)) {
    if (!key.startsWith("chat:")) continue;
    const usage = { input: 20000, output: 1000, cacheRead: 30000, cacheWrite: 4000, cost: {} };
    calculateCost(model, usage);
    const { provider, id, contextWindow } = model;
    console.log(JSON.stringify({ provider, model: id, usage, contextWindow }));
  }
}
"""
JS_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|![01]|[A-Za-z_$][\w$]*(?=:)"""
)


def check(path, theirs):
    """`theirs` has each session's provider and model, and the client's dollars and window."""
    ours = {x["session"]: x for x in replay_file(path) if x["type"] == "observation"}
    assert len(ours) == len(theirs) > 1000
    wrong = []
    for session, (provider, model, usd, window) in theirs.items():
        record = ours[session]
        spend = record["spend"]
        if model in ROUTERS and not usd:
            is_right = bool(spend["usd"] or spend["unpriced"])
        else:
            is_right = (spend["usd"], spend["unpriced"]) == (pytest.approx(usd, abs=1e-6), 0)
        # A paid model must not pass for free where a client has written 0 for it.
        if usd and is_free(provider, model, None):
            is_right &= "-plan" in provider or (provider, model) == FREE_ONLY_IN_OPENCODE
        if record["window_source"] in ("client", "registry"):
            is_right &= record["window"] == window
        if not is_right:
            wrong.append((provider, model))
    assert not wrong, wrong


@pytest.mark.parametrize("modules", ["", "pi-oldest/node_modules"], ids=["newest", "oldest"])
def test_each_of_pis_models_costs_what_pi_says(modules):
    folder = MODULES / modules / "@earendil-works/pi-ai/dist"
    require(folder.exists(), "pi is not installed: run `make clients`")
    argv = program("node"), "--input-type=module", "-e", PRICE_WITH_PI, folder
    theirs = {}
    for number, line in enumerate(subprocess.check_output(argv, env={}).splitlines()):
        message = {"role": "assistant", "stopReason": "stop", **json.loads(line)}
        header = {"type": "session", "id": f"s{number}", "timestamp": TIME}
        entry = {"type": "message", "id": "a", "timestamp": TIME, "message": message}
        put(Path.home() / f"all/{number}.jsonl", lines(header, entry))
        usd = message["usage"]["cost"]["total"]
        theirs[f"s{number}"] = message["provider"], message["model"], usd, message["contextWindow"]
    check(Path.home() / "all", theirs)


def opencodes_catalogue():
    """Return the copy of models.dev in OpenCode's program, where it is a JavaScript literal."""

    def as_json(token):
        text = token[0]
        if text[0] == "!":
            return "true" if text == "!0" else "false"
        if text[0] in "'`" or "\\" in text:
            return '""'  # only descriptions need such quoting
        return text if text[0] == '"' else f'"{text}"'

    require(binary("opencode"), "opencode is not installed: run `make clients`")
    with (
        open(binary("opencode"), "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code,
    ):
        start = code.rfind(marker := b'"u"?void 0:', 0, code.rfind(b'"big-pickle":{')) + len(marker)
        literal = code[start : code.find(b"\n", start)].decode(errors="replace")
    return json.JSONDecoder().raw_decode(JS_TOKEN.sub(as_json, literal))[0]


def test_each_of_opencodes_models_costs_what_opencode_says():
    theirs = {}
    with closing(Database(Path.home())) as database:
        for provider, listing in opencodes_catalogue().items():
            for model, entry in listing["models"].items():
                if rates := entry.get("cost"):  # without one, OpenCode does not know either
                    usd = (19_990 * rates["input"] + 10 * rates["output"]) / 1e6
                    window = entry["limit"]["context"]
                    theirs[session := f"s{len(theirs)}"] = provider, model, usd, window
                    database.step(session, 20_000, model=f"{provider}/{model}", cost=usd)
        check(database.path, theirs)
