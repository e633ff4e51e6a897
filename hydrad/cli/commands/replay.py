"""hydrad replay"""

import click

from hydrad.cli import quick_imports
from hydrad.cli.options import TOKENS, json_option


@click.command()
@json_option
@click.option("--window", type=TOKENS, help="Use this window, such as 200k, for every file.")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True))
def replay(as_json: bool, window: int | None, files: tuple[str, ...]) -> None:
    """Show the transitions in transcripts, with no daemon.

    A folder stands for the transcripts below it. With --json, every event is printed,
    observations too.

    \b
    Example:
      hydrad replay ~/.claude/projects/*/0b6fa83a-*.jsonl
    """
    with quick_imports():
        from hydrad.cli.replaying import replay_files

    replay_files(files, as_json, window)
