"""hydrad doctor"""

import shutil
import sys
import textwrap

import click

from hydrad.cli import quick_imports
from hydrad.cli.options import json_option
from hydrad.protocol.display import printable

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}
_MARGIN = 22  # the verdict and the subject


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the set-up, and say how to fix each problem.

    Exits 1 if there is a problem.

    \b
    Example:
      hydrad doctor
    """
    import json

    with quick_imports():
        from hydrad.ops.doctor import examine

    findings = list(examine())
    for finding in findings:
        if as_json:
            click.echo(json.dumps(finding._asdict()))
            continue
        verdict = click.style(f"{finding.verdict:8}", fg=_COLOURS[finding.verdict])
        click.echo(f"{verdict} {finding.subject:12} {_wrapped(finding.text)}")
        if finding.fix:
            click.echo(f"{'':{_MARGIN}}{click.style('fix:', bold=True)} {_wrapped(finding.fix, 5)}")
    sys.exit(any(finding.verdict == "problem" for finding in findings))


def _wrapped(text: str, indent: int = 0) -> str:
    """Break a text between words to fit the terminal. In a pipe it stays on one line."""
    if not sys.stdout.isatty():
        return printable(text)
    margin = _MARGIN + indent
    width = max(shutil.get_terminal_size().columns - margin, 20)
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    return f"\n{'':{margin}}".join(lines)
