"""A real terminal, through tmux."""

import os
import shlex
import subprocess

from tests.support.programs import FANOUT, need
from tests.support.waiting import until


class Terminal:
    def __init__(self, folder, *arguments, size=(80, 24)):
        self._tmux = [need("tmux"), "-u", "-f", "/dev/null", "-S", str(folder / "tmux")]
        command = shlex.join([FANOUT, *arguments]) + '; echo "exit status $?"; read _'
        self._run("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), command)

    def press(self, *keys):
        self._run("send-keys", *keys)

    def screen(self):
        return self._run("capture-pane", "-p")

    def shows(self, *texts, without=None):
        """Waits until it does, and returns the screen."""

        def is_shown():
            screen = self.screen()
            return (
                all(text in screen for text in texts)
                and not (without and without in screen)
                and screen
            )

        try:
            return until(is_shown, 30)
        except AssertionError:
            raise AssertionError(f"{texts} never showed on:\n{self.screen()}") from None

    def close(self):
        self._run("kill-server")

    def _run(self, *arguments):
        return subprocess.run(
            [*self._tmux, *arguments], check=True, env=os.environ, capture_output=True, text=True
        ).stdout
