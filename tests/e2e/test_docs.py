"""What the docs show is what happens."""

import itertools
import json
import re
import shlex
import subprocess

import click
import pytest

from hydrad.cli import main
from hydrad.client import AsyncClient, Client
from hydrad.config.settings import NAMES, Settings, load_settings
from tests.rig.home import ROOT, eventually, put
from tests.rig.manual import blocks

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_orchestrator_guides_subscriber_prints_what_is_shown(daemon):
    [source], [loop], [shown] = (
        blocks("docs/guides/orchestrator.md", language, "React to events")
        for language in ("python", "sh", "text")
    )
    subscriber = daemon.spawn("python", "-c", source, stdout=subprocess.PIPE, text=True)
    eventually(lambda: daemon.health()["subscribers"])
    daemon.run("sh", "-ec", loop, check=True)
    for line in shown.splitlines(keepends=True):
        assert subscriber.stdout.readline() == line


def test_the_orchestrator_guides_own_loop_stops_at_its_limit(home):
    [source], [shown] = (
        blocks("docs/guides/orchestrator.md", language, "Govern a loop of your own")
        for language in ("python", "text")
    )
    done = home.run("python", "-c", source)
    assert (done.stdout, done.stderr) == (shown, "")


@pytest.mark.parametrize(
    "source", blocks("docs/reference/python.md", "python"), ids=lambda text: text.split()[1]
)
def test_the_library_examples_run(home, source):
    done = home.run("python", "-c", source)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_guides_commands_and_options_exist():
    typed = [
        line.replace("\\\n", " ")
        for page in PAGES
        for block in blocks(page, "sh") + blocks(page, "console")
        for line in re.findall(r"^(?:\$ | *)hydrad ([a-z](?:.*\\\n)*.*)", block, re.M)
    ]
    commands = [shlex.split(line.partition("|")[0], comments=True) for line in typed]
    assert {"install", "top", "run", "spend"} < {words[0] for words in commands}
    for name, *arguments in commands:
        context = click.Context(main.get_command(None, name))
        context.command.make_parser(context).parse_args(arguments)


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "yaml")], ids=lambda x: x.name)
def test_the_examples_of_settings_load(home, page):
    for example in blocks(page, "yaml"):
        put(home.settings, example)
        findings = map(json.loads, home.run("hydrad", "doctor", "--json").stdout.splitlines())
        assert {x["verdict"] for x in findings if x["subject"] in ("settings", "notify")} == {"ok"}


def test_the_clients_methods_are_those_in_the_reference():
    table = (ROOT / "docs/reference/python.md").read_text().split("---|\n")[1].split("\n\n")[0]
    named = [re.findall(r"`(\w+)", row.split("|")[1]) for row in table.splitlines()]
    for client in Client, AsyncClient:
        assert {*itertools.chain(*named)} == {x for x in vars(client) if not x.startswith("_")}


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "Makefile", *ROOT.glob("systemd/*"), *ROOT.glob("tests/systemd/*.sh")]
    files += [path for x in ("hydrad", "scripts", "tests") for path in ROOT.glob(f"{x}/**/*.py")]
    named = {x for path in files for x in re.findall(r"docs/[\w/-]+\.\w+", path.read_text())}
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_every_setting_is_documented_with_its_default(home):
    rows = re.findall(
        r"^\| `(\w+)` \| (\S+) \|", (ROOT / "docs/reference/settings.md").read_text(), re.M
    )
    assert [name for name, _ in rows] == list(NAMES)
    typed = "".join(
        f"{name}: {default.strip('`')}\n" for name, default in rows if default != "none"
    )
    assert load_settings(put(home.settings, typed), ()) == Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
