"""The Debian system that every host starts from, and the tools this machine needs to make it."""

import hashlib
import inspect
import os
import shutil

from .cache import cached
from .system import LabError, attempt, remove, run, say

SUITE = "trixie"
MIRROR = os.environ.get("LAB_DEBIAN_MIRROR", "http://deb.debian.org/debian")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
HOST_PACKAGES = """systemd systemd-sysv dbus containerd runc containernetworking-plugins iptables nftables
conntrack iproute2 procps kmod mount util-linux ethtool socat curl openssl ca-certificates etcd-server
etcd-client busybox-static haproxy jq strace time docker-registry openssh-server openssh-client sudo"""
# Not installed, but in the hosts' own apt repository, with what they depend on.
REPOSITORY_PACKAGES = "keepalived"
REPOSITORY = "srv/packages"
# Newer releases than the suite's, whose programs run on it all the same.
TESTING_SUITE = "forky"
TESTING_PACKAGES = "containerd etcd-server etcd-client"
CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
ETCD_PROGRAMS = ("etcd", "etcdctl", "etcdutl")
MACHINE_PACKAGES = "mmdebstrap debian-archive-keyring ca-certificates gcc libc6-dev iproute2 procps util-linux"


def architecture():
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)


def install_tools():
    if not shutil.which("apt-get"):
        raise LabError("the lab needs Debian or Ubuntu: apt-get was not found")
    missing = [
        package
        for package in MACHINE_PACKAGES.split()
        if "ok installed" not in attempt("dpkg-query", "-W", "-f=${Status}", package).stdout
    ]
    if missing:
        say(f"installing {' '.join(missing)}")
        # An unrelated broken source fails the update; the install says whether that matters.
        attempt("apt-get", "update")
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "install", "-y", "-o", "DPkg::Lock::Timeout=300", *missing, env=environment)


def bootstrap(directory):
    packages = ",".join(HOST_PACKAGES.split())
    options = ["--variant=minbase", f"--keyring={KEYRING}", f"--include={packages}"]
    (directory / REPOSITORY).mkdir(parents=True)
    download = f'--download-only -o Dir::Cache::archives="$1/{REPOSITORY}" {REPOSITORY_PACKAGES}'
    options.append(f'--customize-hook=APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get install --yes {download}')
    options.append("--skip=check/empty")
    # In a mount namespace of its own, an interrupted run leaves no /dev or /proc mounted in the cache.
    run("unshare", "--mount", "mmdebstrap", *options, SUITE, directory, MIRROR)
    remove(directory / "var/lib/etcd")
    for service in ("etcd", "haproxy", "docker-registry", "ssh"):
        (directory / f"etc/systemd/system/multi-user.target.wants/{service}.service").unlink()
    # Each host makes its own when its sshd is started.
    for key in directory.glob("etc/ssh/ssh_host_*"):
        key.unlink()
    index_repository(directory)


def index_repository(root):
    entries = []
    for package in sorted((root / REPOSITORY).glob("*.deb")):
        # apt writes a version's colon as %3a, and would read that back as a colon.
        package = package.rename(package.with_name(package.name.replace("%", "")))
        fields = attempt("dpkg-deb", "--field", package).stdout.strip()
        size, digest = package.stat().st_size, hashlib.sha256(package.read_bytes()).hexdigest()
        entries.append(f"{fields}\nFilename: ./{package.name}\nSize: {size}\nSHA256: {digest}\n")
    (root / REPOSITORY / "Packages").write_text("\n".join(entries))
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] file:/{REPOSITORY} ./\n")


def root_filesystem():
    code = [inspect.getsource(function) for function in (bootstrap, index_repository)]
    return cached("debian", (SUITE, HOST_PACKAGES, REPOSITORY_PACKAGES, code), bootstrap)


def extract_testing(directory):
    root = directory / "root"
    options = ["--variant=extract", f"--keyring={KEYRING}", f"--include={','.join(TESTING_PACKAGES.split())}"]
    # Testing's index expires after a week, so a mirror may lag behind. Its signature is still checked.
    options.append('--aptopt=Acquire::Check-Valid-Until "false"')
    run("unshare", "--mount", "mmdebstrap", *options, TESTING_SUITE, root, MIRROR)
    for name in (*CONTAINERD_PROGRAMS, *ETCD_PROGRAMS):
        (root / "usr/bin" / name).rename(directory / name)
    remove(root)


def testing_programs():
    recipe = (TESTING_SUITE, TESTING_PACKAGES, CONTAINERD_PROGRAMS, ETCD_PROGRAMS, inspect.getsource(extract_testing))
    return cached("debian-testing", recipe, extract_testing)
