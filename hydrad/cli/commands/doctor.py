"""hydrad doctor"""

import sys

import click

from hydrad.cli import quick_imports
from hydrad.cli.options import json_option
from hydrad.protocol.display import printable

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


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
        click.echo(f"{verdict} {finding.subject:12} {printable(finding.text)}")
        if finding.fix:
            click.echo(f"{'':8} {'':12} {click.style('fix:', bold=True)} {printable(finding.fix)}")
    sys.exit(any(finding.verdict == "problem" for finding in findings))
