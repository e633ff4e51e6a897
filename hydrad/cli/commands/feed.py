"""hydrad feed"""

import click

from hydrad.cli.options import cwd_option
from hydrad.cli.render.events import tell
from hydrad.cli.target import id_to_follow
from hydrad.client import Client


@click.command()
@click.option("--session", metavar="ID", help="Follow this session.")
@cwd_option("Follow the main session that was last active in or below this folder.")
def feed(session: str | None, cwd: str | None) -> None:
    """Keep claude_pct in Hydra's state.json true.

    Writes the level and its history when they change, and keeps every other key. When the session
    ends, it writes 0, which is Hydra's "unknown".

    \b
    Example:
      hydrad feed --cwd ~/project
    """
    from hydrad.agents import AGENTS
    from hydrad.agents.interface.reading import LevelFile
    from hydrad.ops import feed

    if bool(session) == bool(cwd):
        raise click.UsageError("Give one of --session and --cwd.")
    agent, file = next((a, a.layout) for a in AGENTS.values() if isinstance(a.layout, LevelFile))
    if (owner := file.owner("", ())) and session == owner.session:
        raise click.UsageError(f"`{session}` is {file.file_name} itself; name the agent's session.")
    for news in feed.feed(agent, file, id_to_follow(Client(), session), cwd):
        tell(news)
