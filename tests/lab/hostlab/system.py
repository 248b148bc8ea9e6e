"""Commands, files, locks and waits on the machine that runs the lab."""

import fcntl
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

HOME = Path(os.environ.get("LAB_HOME", "/var/cache/kubestrap-lab")).resolve()


class LabError(Exception):
    """A failure that its message explains, with no need for a traceback."""


def say(message):
    # Whoever was listening may have been killed; cleaning up must go on regardless.
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"lab: {message}\n".encode())


def attempt(*command, **options):
    """Runs a command that is allowed to fail."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, errors="replace", check=False, **options)


def run(*command, **options):
    """Runs a command that must succeed, and returns its standard output."""
    result = attempt(*command, **options)
    if result.returncode != 0:
        raise LabError(f"`{' '.join(result.args)}` exited {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def remove(path):
    run("rm", "-rf", "--one-file-system", path)


@contextmanager
def locked(name):
    """Holds a lock that the kernel releases however the process ends."""
    (HOME / "locks").mkdir(parents=True, exist_ok=True)
    with open(HOME / "locks" / name, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def wait_for(what, probe, seconds=180):
    """Returns the first true value that probe gives."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {seconds} s in vain for {what}")
        time.sleep(0.01)
    return result
