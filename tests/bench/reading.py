"""The status line, `status` and `replay`, beside ccusage and ccstatusline."""

import json
import shutil
import subprocess

from tests.bench.measure import against, in_turns, scratch_home, timed, took
from tests.rig.clients import binary
from tests.rig.transcripts import CWD, SONNET, append, call

MB = 1_000_000
CCUSAGE = binary("ccusage"), "statusline", "--offline"


def payload(path):
    """With no figures in it, so that each tool must get them from the transcript."""
    return json.dumps(
        {
            "session_id": path.stem,
            "transcript_path": str(path),
            "cwd": CWD,
            "model": {"id": SONNET, "display_name": "Sonnet"},
            "workspace": {"current_dir": CWD, "project_dir": CWD},
        }
    ).encode()


def status_line(transcripts):
    for name, size, old in (
        ("1 MB", MB, 0),
        ("200 MB", 200 * MB, 0),
        ("1 MB beside 2,000 old", MB, 2000),
    ):
        with scratch_home() as home:
            yield from beside_ccusage(home, transcripts, name, size, old)


def beside_ccusage(home, transcripts, name, size, old):
    path = transcripts.write(home.projects / "p/s.jsonl", size)
    transcripts.write_old(home.projects, old)
    home.serve()
    home.session("s")
    told, levels = payload(path), iter(range(60_000, 70_000, 7))

    def ours(grow=True):
        if grow:
            append(path, call(next(levels)))
        seconds, shown = timed(home, "hydrad-hook", "statusline", input=told)
        assert b"%" in shown.split()[0], shown
        return seconds

    def theirs(grow=True):
        if grow:
            append(path, call(used := next(levels)))
        seconds, shown = timed(home, *CCUSAGE, input=told)
        assert not grow or f"{used:,}".encode() in shown, shown
        return seconds

    small = size == MB and not old
    hydrad, peer = in_turns(41 if small else 5, ours, theirs)
    yield f"Status line after an append, {name}", took(hydrad), against(hydrad, "ccusage", peer)
    if small:
        hydrad, peer = in_turns(11, lambda: ours(False), lambda: theirs(False))
        yield "The same with no change", took(hydrad), against(hydrad, "ccusage's cache", peer)


def status(transcripts):
    with scratch_home() as home:
        paths = [transcripts.write(home.projects / f"p/s{n}.jsonl", 5 * MB) for n in range(20)]
        home.serve()
        assert all(home.session(append(path, call(60_000)).stem) for path in paths)
        peer = shutil.which("node"), binary("ccstatusline")

        def ours():
            seconds, shown = timed(home, "hydrad", "status", "--json")
            assert len(json.loads(shown)["sessions"]) == 20
            return seconds

        [hydrad] = in_turns(5, ours)
        theirs = sum(timed(home, *peer, input=payload(path))[0] for path in paths)
        yield (
            "`status --json`, 20 sessions of 5 MB",
            took(hydrad),
            against(hydrad, "ccstatusline, a call each,", theirs),
        )


def replay(transcripts):
    with scratch_home() as home:
        files = transcripts.write_folder(home.projects, 800 * MB)
        yield from _replay(home, f"a folder of 800 MB in {files:,} files", home.projects)
    with scratch_home() as home:
        path = transcripts.write(home.projects / "p/s.jsonl", 200 * MB)
        yield from _replay(home, "one file of 200 MB", path)


def _replay(home, name, path):
    def run(*argv):
        return lambda: timed(home, *argv, stdout=subprocess.DEVNULL)[0]

    ours = run("hydrad", "replay", path)
    ours()  # it looks the prices up
    plain, as_json, peer = in_turns(
        3,
        ours,
        run("hydrad", "replay", "--json", path),
        run(CCUSAGE[0], "claude", "session", "--offline", "--json"),
    )
    yield f"`replay` of {name}", took(plain), against(plain, "`ccusage claude session`", peer)
    yield "The same with `--json`, an event for every change", took(as_json), ""
