"""A new host's disk: a layer over the cached Debian system, and a /var of its own."""

import json
import os
import shutil
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from . import network
from .debian import CONTAINERD_PROGRAMS
from .programs import HOST_PROGRAMS
from .system import link, remove, run, write

FILES = Path(__file__).parent.parent / "files"
# These would act on the machine's kernel, devices or disks, or only waste time.
MASKED_UNITS = """systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service systemd-udevd.service
systemd-logind.service systemd-remount-fs.service systemd-pstore.service console-getty.service getty.target
fstrim.timer apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer"""
# The kubelet insists on these machine-wide values, so hosts see plain files in their place.
MASKED_PROC_FILES = {
    "swaps": "Filename\tType\tSize\tUsed\tPriority",
    "sys/vm/overcommit_memory": 1,
    "sys/vm/panic_on_oom": 0,
    "sys/kernel/panic": 10,
    "sys/kernel/panic_on_oops": 1,
    "sys/kernel/keys/root_maxkeys": 1000000,
    "sys/kernel/keys/root_maxbytes": 25000000,
}


@dataclass(frozen=True)
class Parts:
    """The cached directories that hosts share."""

    debian: Path
    testing: Path
    kubernetes: dict
    images: Path = None

    def directories(self):
        return [self.debian, self.testing, *self.kubernetes.values(), *filter(None, [self.images])]


def program_path(minor, program):
    return f"/opt/kubernetes/{minor}/{program}"


def create(directory, hostname, settings, parts):
    link(directory / "parts/debian", parts.debian)
    link(directory / "parts/testing", parts.testing)
    for minor, programs in parts.kubernetes.items():
        link(directory / "parts/kubernetes" / minor, programs)
    for name, value in MASKED_PROC_FILES.items():
        write(directory / "proc" / name, f"{value}\n")
    create_var(directory / "var", parts if settings.images else replace(parts, images=None))
    create_system(directory / "upper", settings.kubernetes)
    if settings.containerd == 2:
        install_containerd_2(directory / "upper")
    create_identity(directory, hostname, settings)


def create_var(var, parts):
    """containerd cannot keep its store on overlayfs, so /var is a real directory."""
    run("cp", "-a", parts.debian / "var", var)
    if parts.images:
        store = var / "lib/containerd"
        remove(store)
        run("cp", "-al", parts.images, store)
        # Layers never change and can be shared; the databases do.
        for database in store.glob("*/*.db"):
            database.unlink()
            shutil.copy(parts.images / database.relative_to(store), database)


def create_system(root, minor):
    for source in FILES.rglob("*"):
        if source.is_file():
            write(root / source.relative_to(FILES), source.read_text())
    units = root / "etc/systemd/system"
    for unit in MASKED_UNITS.split():
        link(units / unit, "/dev/null")
    link(units / "multi-user.target.wants/kubelet.service", "../kubelet.service")
    for program in HOST_PROGRAMS:
        link(root / "usr/bin" / program, program_path(minor, program))
    # Preflight checks read the kernel's configuration.
    kernel_config = Path(f"/boot/config-{os.uname().release}")
    if kernel_config.exists():
        write(root / "boot" / kernel_config.name, kernel_config.read_text())


def install_containerd_2(root):
    for program in CONTAINERD_PROGRAMS:
        link(root / "usr/bin" / program, f"/opt/testing/{program}")
    (root / "etc/containerd/config-2.toml").replace(root / "etc/containerd/config.toml")


def create_identity(directory, hostname, settings):
    write(directory / "upper/etc/hostname", f"{hostname}\n")
    write(directory / "upper/etc/machine-id", f"{uuid.uuid4().hex}\n")
    write_addresses(directory, hostname, settings)


def write_addresses(directory, hostname, settings):
    etc, families = directory / "upper/etc", network.FAMILIES[settings.network]
    own_names = "".join(f"{family.address(settings.number)} {hostname}\n" for family in families)
    write(etc / "hosts", f"127.0.0.1 localhost\n::1 localhost\n{own_names}")
    write(etc / "resolv.conf", f"nameserver {families[0].gateway}\n")
    if settings.cni:
        write(etc / "cni/net.d/10-lab.conflist", json.dumps(network.cni_config(settings.number, families)))
