"""hydrad serve"""

import click

from hydrad.cli import quick_imports


@click.command()
def serve() -> None:
    """Run the daemon in the foreground.

    It needs no settings. SIGHUP reloads them, and SIGTERM stops it.

    \b
    Example:
      hydrad serve &
    """
    with quick_imports():
        from hydrad.config import paths
        from hydrad.daemon.serve import run_in_foreground

    run_in_foreground(paths.state_dir())
