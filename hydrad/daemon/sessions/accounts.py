"""Which account's quota a session uses, and whether hydrad can see that quota."""

from collections.abc import Collection

from hydrad.agents import AGENTS
from hydrad.agents.interface.paying import ClientSetup
from hydrad.agents.processes import client_behind
from hydrad.budget.quota import Reading, fullest
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.quotas import Quotas
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.daemon.sessions.streams import Streams
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import HookEvent, HookKind
from hydrad.sessions.observations import Quota
from hydrad.system.processes import arguments_of, environment_of
from hydrad.system.times import Now


class Accounts:
    def __init__(
        self, quotas: Quotas, directory: Directory, streams: Streams, sessions: Sessions
    ) -> None:
        self._quotas, self._directory = quotas, directory
        self._streams, self._sessions = streams, sessions

    def note_quota(self, tracked: Tracked, quota: Quota, now: Now) -> None:
        """Take in a figure that a session has shown."""
        session = tracked.session
        provider = session.product.provider if session.product else ""
        account = self._streams.account_behind(tracked)
        self._quotas.note(session.agent, account, quota, now, provider)
        if (main := self._directory.main_of(tracked)).session.note_quota_window(quota.window):
            self._sessions.save(main)
            self._quotas.note_change()

    def learn_login(self, tracked: Tracked, event: HookEvent, hook: int) -> None:
        """Find out how a session pays, if that can have changed. `hook` is the hook's process."""
        session, agent = tracked.session, AGENTS[tracked.session.agent]
        is_due = session.login is None or event.kind in (HookKind.STARTED, HookKind.PROMPTED)
        if not (is_due and agent.login) or event.kind is HookKind.STATUS_LINE:
            return
        environ, args = dict(environment_of(hook)), []
        if (client := client_behind(agent, hook)) and client.is_agent:
            environ |= environment_of(client.process.pid)  # a client hides its keys from its hooks
            args = list(arguments_of(client.process.pid)[1:])
        provider, _ = agent.windows.split_name(event.sighting.asked or "")
        setup = ClientSetup(args, environ, str(agent.home_for(environ)), session.cwd, provider)
        is_new_process = event.kind is HookKind.STARTED
        if (login := agent.login.login_of(setup)) and session.note_login(login, is_new_process):
            self._sessions.save(tracked)

    def reading(self, tracked: Tracked, window: str | None, at: float) -> Reading | None:
        """Return the figure that a limit is held against. None if the session has no such quota."""
        session, shown = tracked.session, self._windows_shown(tracked)
        if session.agent not in AGENTS:  # it comes by `record`
            return None
        account = session.agent, self._streams.account_behind(tracked)
        if shown or (session.login and session.login.is_subscription):
            return fullest(self._quotas.readings(*account), window, shown, at)
        if session.login and (gateway := session.login.gateway):
            return fullest(self._quotas.readings(*account, gateway), window, shown, at)
        return None

    def has_no_quota(self, tracked: Tracked) -> bool:
        """Tell whether a session is known to pay with an API key."""
        login, shown = tracked.session.login, self._windows_shown(tracked)
        return login is not None and not (login.is_subscription or shown)

    def why_unseen(self, tracked: Tracked, window: str | None, has_responded: bool) -> str | None:
        """Return why a limit on a session's quota cannot be held; None if nothing shows that.

        `has_responded` means that the session has had responses enough to have shown its quota.
        """
        session, shown = tracked.session, self._windows_shown(tracked)
        if (agent := AGENTS.get(session.agent)) is None:  # it comes by `record`
            return None
        if shown:
            if not has_responded or window is None or window in shown:
                return None
            return f"{agent.title} shows no window {window}, only {' and '.join(shown)}"
        if not (agent.login and session.login and session.login.is_subscription):
            return None
        if agent.login.shows_quota and not has_responded:
            return None
        why = agent.login.why_hidden
        return f"{agent.title} is on a subscription whose quota hydrad cannot see, as {why}"

    def _windows_shown(self, tracked: Tracked) -> Collection[str]:
        """Return the quota windows that a session's family has reported."""
        return self._directory.main_of(tracked).session.quota_windows
