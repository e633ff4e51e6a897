"""The examples in the manual."""

import re

from tests.rig.home import ROOT


def blocks(page, language, heading=None):
    """Return a page's fenced blocks in this language, or only those under one `##` heading."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
