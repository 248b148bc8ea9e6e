"""Ties a lab's life to a pipe, which the kernel closes however its owner ends."""

import os
import signal
import sys
from contextlib import suppress

from .system import locked, say


def guard(lab, label):
    """Waits for the lab to be free, prints `ready`, and destroys the lab at the end of standard input.

    The hosts' logs are kept unless the input was `passed`.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with locked(f"guard.{lab.name}"):
        lab.down()
        try:
            with suppress(BrokenPipeError):
                os.write(sys.stdout.fileno(), b"ready\n")
            if sys.stdin.read().strip() != "passed" and lab.hosts():
                say(f"the hosts' logs are in {lab.save_logs(label)}")
        finally:
            lab.down()
