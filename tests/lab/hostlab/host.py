"""One host: its power switch, a way in, and its logs."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from . import cgroups, disk, network
from .system import LabError, attempt, remove, run, wait_for, write

BOOT_SCRIPT = Path(__file__).with_name("boot.sh")
# The check keeps a command meant for a host from ever running elsewhere, should its pid be reused.
ENTER_SCRIPT = """#!/bin/sh
set -e
grep -qsF {marker} /proc/{init}/cgroup || {{ echo "lab: {name} is off" >&2; exit 125; }}
echo 0 >{processes}
exec nsenter -t {init} -m -u -i -n -p -C env -i HOME=/root TERM="${{TERM:-dumb}}" \\
    PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
"""


@dataclass(frozen=True)
class Settings:
    number: int
    kubernetes: str = "1.34"
    network: str = "ipv4"
    cni: bool = True
    containerd: int = 1
    images: bool = True


class Host:
    def __init__(self, directory, switch):
        self.directory = directory
        self.name = directory.name
        self.switch = switch
        # Names the host's network namespace and control groups.
        self.id = f"{switch}.{self.name}.host"
        # A script that runs its arguments on the host, under the host's CPU limit.
        self.enter = directory / "enter"

    def create(self, settings, parts):
        write(self.directory / "settings.json", json.dumps(asdict(settings)))
        disk.create(self.directory, self.name, settings, parts)

    def renumber(self, number):
        if self.init_pid():
            raise LabError(f"{self.name} is already on")
        settings = replace(self.settings(), number=number)
        write(self.directory / "settings.json", json.dumps(asdict(settings)))
        disk.write_addresses(self.directory, self.name, settings)

    def settings(self):
        return Settings(**json.loads((self.directory / "settings.json").read_text()))

    def cgroup_directories(self):
        record = self.directory / "cgroups"
        return [Path(line) for line in record.read_text().splitlines()] if record.exists() else []

    def init_pid(self):
        with suppress(OSError, ValueError):
            pid = int((self.directory / "pid").read_text())
            if f"/{self.id}" in Path(f"/proc/{pid}/cgroup").read_text():
                return pid
        return None

    def run(self, *command, **options):
        return run(self.enter, *command, **options)

    def boot(self):
        if self.init_pid():
            raise LabError(f"{self.name} is already on")
        self.power_off()  # clears what a crash, or a restart of the machine, left
        settings, groups = self.settings(), cgroups.for_host(self.id)
        network.connect(self.switch, self.id, settings.number, network.FAMILIES[settings.network])
        write(self.directory / "cgroups", "\n".join(map(str, groups.directories())))
        supervisor = self.start_paused(groups)
        children = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children")
        init = int(self.await_boot(supervisor, lambda: first_child_of_unshare(children)))
        write(self.directory / "pid", str(init))
        groups.adopt(supervisor.pid, init)
        supervisor.stdin.write(b"go\n")
        supervisor.stdin.close()
        self.await_boot(supervisor, lambda: containerd_listens(init))
        processes = shlex.quote(str(groups.group_for_commands() / "cgroup.procs"))
        write(self.enter, ENTER_SCRIPT.format(marker=f"/{self.id}", init=init, name=self.name, processes=processes))
        self.enter.chmod(0o755)
        self.run("systemctl", "start", "containerd")

    def start_paused(self, groups):
        """Starts the host's first process, which waits to be put in its cgroups and exits if we die first."""
        namespaces = ["nsenter", f"--net={network.namespace_path(self.id)}", "unshare", "--fork", "--pid"]
        paused = ["sh", "-c", 'read -r _ && exec unshare --mount --uts --ipc --cgroup sh "$@"', "sh"]
        with open(self.directory / "console.log", "w") as console:
            return subprocess.Popen(
                [*groups.launcher(), *namespaces, *paused, BOOT_SCRIPT, self.name, groups.boot_argument()],
                cwd=self.directory,
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def await_boot(self, supervisor, probe):
        def probe_while_alive():
            if supervisor.poll() is not None:
                raise LabError(f"{self.name} did not boot:\n{(self.directory / 'console.log').read_text()}")
            with suppress(OSError):
                return probe()

        return wait_for(f"{self.name} to boot", probe_while_alive)

    def power_off(self):
        self.enter.unlink(missing_ok=True)
        # The cable goes first: a machine that loses power does not close its connections.
        network.disconnect(self.id)
        if init := self.init_pid():
            with suppress(ProcessLookupError):
                os.kill(init, signal.SIGKILL)
        cgroups.release(self.cgroup_directories())
        for record in ("pid", "cgroups"):
            (self.directory / record).unlink(missing_ok=True)

    def destroy(self):
        self.power_off()
        remove(self.directory)

    def save_logs(self, destination):
        destination.mkdir(parents=True)
        logs = self.directory / "var/log"
        journal = attempt(self.enter, "journalctl", "--merge", "-o", "short-precise") if self.enter.exists() else None
        if journal and journal.returncode == 0:
            write(destination / "journal.log", journal.stdout)
        else:
            attempt("cp", "-r", logs / "journal", destination)
        attempt("cp", "-r", logs / "pods", destination)
        with suppress(FileNotFoundError):
            shutil.copy(self.directory / "console.log", destination)


def first_child_of_unshare(children):
    """Until the supervisor has become `unshare`, a child of its may be a launcher's helper."""
    return children.with_name("comm").read_text() == "unshare\n" and children.read_text().strip()


def containerd_listens(init):
    # Before the host has changed its root, this path leads to the machine's own socket.
    root = Path(f"/proc/{init}/root")
    return (root / ".machine").exists() and (root / "run/containerd/containerd.sock").exists()
