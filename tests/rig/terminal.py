"""A real terminal: a tmux server of the test's own."""

import shlex
from contextlib import suppress

from tests.rig.clients import program
from tests.rig.home import eventually


class Terminal:
    def __init__(self, home, *argv, size=(80, 24), env=None, cwd=None):
        self._home, self._tmux = home, [program("tmux"), "-u", "-S", home.path / "tmux"]
        script = f"{shlex.join(map(str, argv))}; echo exit $?; stty -a; exec cat"
        place = "-x", size[0], "-y", size[1], "-c", cwd or home.path
        self.tmux("-f", "/dev/null", "new-session", "-d", *place, "sh", "-c", script, env=env)

    def tmux(self, *arguments, **options):
        done = self._home.run(*self._tmux, *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def screen(self, colours=False):
        return self.tmux("capture-pane", "-p", *["-e"] * colours)

    def shows(self, *texts, without=None):
        """The screen, once it has all of these on it."""

        def look():
            screen = self.screen()
            ready = all(text in screen for text in texts) and not (without and without in screen)
            return ready and screen

        try:
            return eventually(look, timeout=30)
        except AssertionError:
            raise AssertionError(f"expected {texts} in:\n{self.screen()}") from None

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def press_until(self, key, done, every=1):
        """Press a key every so many seconds until it has its effect: clients drop some keys."""
        for _ in range(30 // every):
            self.press(key)
            with suppress(AssertionError):
                return eventually(done, timeout=every)
        raise AssertionError(f"{key} had no effect on:\n{self.screen()}")

    def enter(self, line, until, every=1):
        """Type a line, and press Enter until the program has acted on it."""
        self.press("-l", line)
        self.shows(line)
        self.press_until("Enter", until, every)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.tmux("kill-server")
