"""A named set of hosts on one network. Labs with different names share nothing but the cache."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import network
from .host import Host
from .system import HOME, LabError, locked, remove


class Lab:
    def __init__(self, name):
        self.name = name
        self.directory = HOME / "labs" / name
        self.switch = f"kubestrap-lab.{name}"

    def hosts(self):
        return [Host(directory, self.switch) for directory in sorted(self.directory.glob("*"))]

    def host(self, name):
        if not (self.directory / name).exists():
            raise LabError(f"lab {self.name} has no host {name}")
        return Host(self.directory / name, self.switch)

    def up(self, name, settings, parts):
        host = Host(self.directory / name, self.switch)
        if host.directory.exists():
            raise LabError(f"lab {self.name} already has a host {name}")
        try:
            host.create(settings, parts)
            self.boot(host)
        except BaseException:
            host.destroy()
            raise
        return host

    def boot(self, host):
        with locked(f"switch.{self.name}"):
            network.ensure_switch(self.switch)
        host.boot()

    def down(self):
        with ThreadPoolExecutor(max_workers=16) as pool:
            list(pool.map(Host.destroy, self.hosts()))
        network.delete_namespace(self.switch)
        remove(self.directory)

    def save_logs(self, label):
        (HOME / "logs").mkdir(exist_ok=True)
        directory = Path(tempfile.mkdtemp(prefix=f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-", dir=HOME / "logs"))
        for host in self.hosts():
            host.save_logs(directory / host.name)
        return directory


def all_labs():
    return [Lab(directory.name) for directory in sorted(HOME.glob("labs/*"))]


def parts_in_use():
    patterns = ("debian", "testing", "kubernetes/*")
    return {path.resolve() for pattern in patterns for path in HOME.glob(f"labs/*/*/parts/{pattern}")}
