"""What the docs show is what happens."""

import re
import subprocess

import pytest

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
