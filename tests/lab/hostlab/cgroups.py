"""A host's control groups, on machines with cgroup v1 (hybrid or not) and with only v2.

A host owns one directory in each hierarchy; its child `host` is the root that the host sees.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from .system import LabError, attempt, wait_for

ROOT = Path("/sys/fs/cgroup")
PERIOD_MICROSECONDS = 100_000


class Version1:
    """Children of the caller's own groups, so that the caller's limits still hold."""

    def __init__(self, name):
        self.name = name
        self.hierarchies = {}
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            # The v2 tree counts too: kubelets that share it remove each other's groups.
            hierarchy = controllers.removeprefix("name=") or "unified"
            if (ROOT / hierarchy).is_dir():
                self.hierarchies[hierarchy] = ROOT / hierarchy / own[1:] / name

    def directories(self):
        return list(self.hierarchies.values())

    def launcher(self):
        return []

    def boot_argument(self):
        return " ".join(hierarchy for hierarchy in self.hierarchies if hierarchy != "unified")

    def adopt(self, _supervisor, init):
        for directory in self.directories():
            for group in (directory, directory / "host"):
                group.mkdir()
                for knob in ("cpuset.cpus", "cpuset.mems"):
                    if (group / knob).exists():
                        (group / knob).write_text((group.parent / knob).read_text())
            (directory / "host/cgroup.procs").write_text(str(init))

    def group_for_commands(self):
        return next(directory / "host" for name, directory in self.hierarchies.items() if "cpu" in name.split(","))


class Version2:
    """A top-level group, because one that holds the caller's processes cannot hand controllers down."""

    def __init__(self, name):
        self.directory = ROOT / f"{name}.scope"
        self.under_systemd = Path("/run/systemd/system").exists()

    def directories(self):
        return [self.directory]

    def launcher(self):
        if not self.under_systemd:
            return []
        # systemd owns the tree, and leaves alone only what it has delegated.
        scope = ["--scope", "--collect", "--slice=-.slice", f"--unit={self.directory.name}"]
        return ["systemd-run", "--quiet", *scope, "--property=Delegate=yes", "--property=TasksMax=infinity"]

    def boot_argument(self):
        return "v2"

    def adopt(self, supervisor, init):
        if not self.under_systemd:
            hand_controllers_down(ROOT)
        for child, process in (("supervisor", supervisor), ("host", init)):
            (self.directory / child).mkdir(parents=True)
            (self.directory / child / "cgroup.procs").write_text(str(process))
        hand_controllers_down(self.directory)

    def group_for_commands(self):
        return self.directory / "host/init.scope"


def for_host(name):
    return Version2(name) if (ROOT / "cgroup.controllers").exists() else Version1(name)


def hand_controllers_down(group):
    controllers = (group / "cgroup.controllers").read_text().split()
    try:
        (group / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
    except OSError as error:
        raise LabError(f"cannot enable controllers below {group} (is this a container?): {error}") from error


def throttle(directories, percent):
    """Limits a host to a percentage of one core; None lifts the limit."""
    quota = percent and PERIOD_MICROSECONDS * percent // 100
    knobs = {"cpu.max": f"{quota or 'max'} {PERIOD_MICROSECONDS}", "cpu.cfs_quota_us": str(quota or -1)}
    settings = [(directory / "host" / knob, value) for directory in directories for knob, value in knobs.items()]
    settings = [(path, value) for path, value in settings if path.exists()]
    if not settings:
        raise LabError("cannot throttle: the host is off, or this kernel has no CPU bandwidth control")
    for path, value in settings:
        path.write_text(value)


def removed(directory):
    for group, _, _ in os.walk(directory, topdown=False):
        try:
            os.rmdir(group)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                raise
    return not directory.exists()


def thaw(directories):
    """runc freezes a container for a moment now and then, and under cgroup v1 it cannot die like that."""
    for directory in directories:
        for group, _, files in os.walk(directory):
            if "freezer.state" in files:
                with suppress(OSError):
                    Path(group, "freezer.state").write_text("THAWED")


def release(directories):
    """Removes the groups, which the kernel allows once their last process has ended."""

    def is_gone(directory):
        thaw(directories)
        return removed(directory)

    for directory in directories:
        wait_for(f"the processes in {directory} to end", lambda directory=directory: is_gone(directory))
        if directory.suffix == ".scope" and Path("/run/systemd/system").exists():
            # The unit's name must be free for the next boot.
            attempt("systemctl", "stop", directory.name)
