"""A folder's project, in repositories that git itself has made."""

import os
import shutil

import pytest

from hydrad.system.repositories import project_of
from tests.rig.clients import program
from tests.rig.home import eventually, put
from tests.rig.transcripts import append, call


@pytest.fixture
def git(home):
    def run(folder, *words):
        settings = "user.name=n", "user.email=n@example.com", "protocol.file.allow=always"
        options = [word for setting in settings for word in ("-c", setting)]
        home.run(program("git"), *options, *words, cwd=home.path / folder, check=True)

    for name in "app", "lib":
        run(".", "init", name)
        run(name, "commit", "--allow-empty", "-m", "first")
    return run


def test_worktrees_and_submodules(home, git):
    git("app", "submodule", "add", home.path / "lib", "vendor/lib")
    git("app", "commit", "-m", "second")
    git("app", "worktree", "add", "../feature")
    git("feature", "submodule", "update", "--init")
    git("app/vendor/lib", "worktree", "add", home.path / "lib-fix")
    git(".", "clone", "--bare", "lib", "hub/.bare")
    put(home.path / "hub/.git", "gitdir: ./.bare\n")
    git("hub", "worktree", "add", "topic")
    git("app", "worktree", "add", "../pruned")
    shutil.rmtree(home.path / "app/.git/worktrees/pruned")
    (home.path / "link").symlink_to("feature")
    (home.path / "plain/.git").mkdir(parents=True)
    (home.path / "plain/odd").mkdir()
    os.mkfifo(home.path / "plain/odd/.git")
    expected = {
        "app/vendor": "app",
        "app/.worktrees/deleted": "app",
        "feature/vendor": "app",
        "pruned": "app",
        "link": "app",
        "app/vendor/lib": "app/vendor/lib",
        "feature/vendor/lib": "app/vendor/lib",
        "lib-fix": "app/vendor/lib",
        "hub/topic": "hub",
        "plain/odd": "plain/odd",
        "gone": "gone",
    }
    found = {folder: project_of(f"{home.path}/{folder}") for folder in expected}
    assert found == {folder: f"{home.path}/{project}" for folder, project in expected.items()}


def test_a_project_outlasts_its_worktree(daemon, git):
    git("app", "worktree", "add", "../feature")
    tree, app = str(daemon.path / "feature"), str(daemon.path / "app")
    append(daemon.projects / "p/s.jsonl", call(20_000, cwd=tree))
    assert eventually(lambda: daemon.session("s"))["project"] == app
    git("app", "worktree", "remove", tree)
    daemon.stop()
    append(daemon.projects / "p/read-late.jsonl", call(20_000, cwd=tree))
    daemon.serve()
    assert [daemon.session(name)["project"] for name in ("s", "read-late")] == [app, app]
    for folder in app, f"{app}/src", tree:
        rows = daemon.client.spend(by="project", project=folder)
        assert [(row["project"], row["responses"]) for row in rows] == [(app, 2)]
