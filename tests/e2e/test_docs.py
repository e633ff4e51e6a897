"""What the docs show is what happens."""

import re
import subprocess

import pytest

from hydrad.config.settings import NAMES, Settings, load_settings
from tests.rig.home import ROOT, eventually, put

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_demo_shows_its_transitions(daemon):
    [loop] = [line for line in (ROOT / "README.md").read_text().splitlines() if " demo c" in line]
    watch = daemon.spawn("hydrad", "watch", stdout=subprocess.PIPE, text=True)
    eventually(lambda: daemon.health()["subscribers"])
    daemon.run("sh", "-c", loop.replace("sleep 1", "true"), check=True)
    for shown in blocks("README.md", "text")[0].splitlines():
        assert watch.stdout.readline()[8:].rstrip() == shown[8:]  # but for the time of day


@pytest.mark.parametrize("page", ["docs/reference/rules.md", "docs/reference/budgets.md"])
def test_the_library_examples_run(home, page):
    done = home.run("python", "-c", blocks(page, "python")[-1])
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
