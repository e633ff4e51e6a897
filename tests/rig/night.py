"""The overnight recipe of docs/guides/night.md, and a model that works on its tasks."""

import shlex
from pathlib import Path

from tests.rig.api import Step
from tests.rig.clients import program
from tests.rig.home import put
from tests.rig.manual import blocks

[SCRIPT] = blocks("docs/guides/night.md", "sh", "Write the script")
[START] = blocks("docs/guides/night.md", "sh", "Start the night")
[CARRY_ON] = blocks("docs/guides/night.md", "sh", "Carry on")
COMMIT_ALL = (
    "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"
)
_AGENT = "claude -p --allowedTools Bash Edit Write"


def write_night(project, prompts, profile):
    """Write night.sh for a client, and a task for each of the prompts, which are given by name."""
    assert _AGENT in SCRIPT
    agent = _AGENT if profile.program == "claude" else shlex.join(profile.command("-"))
    put(project / "night.sh", SCRIPT.replace(_AGENT, agent)).chmod(0o755)
    for name, prompt in prompts.items():
        put(project / f"tasks/{name}.md", prompt)


def set_up(sandbox, prompts):
    """Make a sandbox's project a repository with night.sh and these tasks."""
    program("git")
    write_night(sandbox.project, prompts, sandbox.profile)
    sandbox.run("sh", "-c", COMMIT_ALL, check=True)


def folder_of(project, name):
    return Path(f"{project}.night", name)


def marks_of(project, name):
    """Return the number of each step whose tool has had its effect, in order."""
    marks = folder_of(project, name) / "work/marks"
    return [int(mark) for mark in marks.read_text().split()] if marks.exists() else []


def next_step(profile, steps, conversation):
    """Return a step's number and its Step, as a model would choose them: from the conversation.

    So a session that has lost its history does its work again. If a tool was called and gave no
    result, the model looks whether it has run. The number of the final answer is `steps`.
    """
    number = next((n for n in range(steps) if f"step {n} is done" not in conversation), steps)
    if number == steps:
        return number, Step(text="finished")
    command = f"echo {number} >> marks"
    if command in conversation:
        command = f"grep -qsx {number} marks || {command}"
    return number, Step([profile.shell(f"{command}; printf 'step %s is done' {number}")])
