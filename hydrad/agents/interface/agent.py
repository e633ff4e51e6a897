"""The description of an agent: its files, and whichever other parts it can have."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hydrad.agents.interface.hooking import Dialect
from hydrad.agents.interface.installing import Installer
from hydrad.agents.interface.interrupting import Interrupter
from hydrad.agents.interface.launching import Launcher
from hydrad.agents.interface.paying import LoginRules
from hydrad.agents.interface.presence import ProcessFiles
from hydrad.agents.interface.reading import Layout, Reader
from hydrad.agents.interface.serving import Service
from hydrad.agents.interface.sizing import WindowRules
from hydrad.agents.interface.support import Support
from hydrad.config import paths
from hydrad.protocol.hooks import Identity
from hydrad.sessions.forecast import Forecaster
from hydrad.sessions.session import Session
from hydrad.spend.side_calls import SideCalls
from hydrad.spend.totals import Totals
from hydrad.system.files import head


@dataclass(frozen=True, eq=False)
class Agent:
    name: str  # in records, and after `--agent`
    title: str
    home_variable: str
    home_default: str  # under the user's home
    layout: Layout
    reader: type[Reader]
    forecaster: Forecaster | None = None  # as a session starts; None where only levels are known
    support: Support | None = None  # every agent that has a launcher declares it
    dialect: Dialect | None = None
    launcher: Launcher | None = None
    installer: type[Installer] | None = None
    home_inside: str = ""  # where the variable names a folder above its own, the rest of the way
    root_variable: str = ""  # one that moves its sessions, but not its settings
    windows: WindowRules = field(default_factory=WindowRules)
    process_files: ProcessFiles | None = None
    service: Service | None = None
    login: LoginRules | None = None  # every agent that has hooks declares it
    interrupter: Interrupter | None = None
    # If it states a total: part of the id of each model that it charges at list price there.
    totals_at_list_price: str = ""

    @property
    def home(self) -> Path:
        return paths.home_of(self.home_variable, self.home_default) / self.home_inside

    @property
    def root(self) -> Path:
        """Return the folder that the daemon watches for this agent's sessions."""
        return self.root_for(os.environ).absolute()

    def home_for(self, environ: Mapping[str, str]) -> Path:
        """Return the own folder of a client with this environment."""
        return paths.folder_in(environ, self.home_variable, self.home_default) / self.home_inside

    def root_for(self, environ: Mapping[str, str]) -> Path:
        """Return the folder in which a client with this environment keeps its sessions."""
        home = self.home_for(environ)
        if self.root_variable and environ.get(self.root_variable):
            home = paths.folder_in(environ, self.root_variable, "")
        return self.layout.root(home, environ)

    def identity_in(self, path: str, who: Identity) -> Identity:
        """Return who owns the file of the session `who`. A subagent may write into its parent's."""
        owner = self.layout.owner(path, head(path))
        is_related = owner and owner.session in (who.session, who.parent)
        return owner if owner and is_related else who

    def new_session(self, who: Identity, path: str | None = None) -> Session:
        return Session(
            who.session,
            self.name,
            who.parent,
            path=path,
            forecaster=copy.copy(self.forecaster),
            spend=Totals() if self.forecaster else None,
            side_calls=self._side_calls(who),
        )

    def new_spender(self, who: Identity) -> Session:
        """Return a session of which only the charges are wanted. See `Charging.charges_in`."""
        return Session(who.session, self.name, who.parent, side_calls=self._side_calls(who))

    def _side_calls(self, who: Identity) -> SideCalls | None:
        states_total = self.totals_at_list_price and not who.parent
        return SideCalls(self.totals_at_list_price) if states_total else None
