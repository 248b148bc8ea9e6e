"""Kubernetes' and CoreDNS's programs: from conda-forge with micromamba, else from their own releases."""

import hashlib
import os
import shutil
import tarfile
import urllib.request
from functools import partial
from pathlib import Path

from .cache import cached
from .debian import architecture
from .system import LabError, remove, run

KUBERNETES = {"1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3"}
COREDNS = "1.8.4"
HOST_PROGRAMS = ("kubeadm", "kubectl", "kubelet")
CONTROL_PLANE_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
KUBERNETES_PROGRAMS = (*HOST_PROGRAMS, *CONTROL_PLANE_PROGRAMS, "kube-proxy")


def download(url, destination):
    """Fetches url and checks it against the SHA-256 published beside it."""
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(f"{url}.sha256", timeout=60) as response:
            published = response.read().decode(errors="replace").split()[:1]
        with urllib.request.urlopen(url, timeout=60) as response, open(destination, "wb") as file:
            while block := response.read(1 << 20):
                digest.update(block)
                file.write(block)
    except OSError as error:
        raise LabError(f"cannot download {url} and its checksum: {error}") from error
    if published != [digest.hexdigest()]:
        raise LabError(f"{url} does not match its published checksum")


def kubernetes_release(version, directory):
    mirror = os.environ.get("LAB_KUBERNETES_MIRROR", "https://dl.k8s.io")
    for name in KUBERNETES_PROGRAMS:
        download(f"{mirror}/release/v{version}/bin/linux/{architecture()}/{name}", directory / name)
        (directory / name).chmod(0o755)


def coredns_release(directory):
    mirror = os.environ.get("LAB_COREDNS_MIRROR", "https://github.com/coredns/coredns/releases/download")
    archive = directory / "coredns.tgz"
    download(f"{mirror}/v{COREDNS}/coredns_{COREDNS}_linux_{architecture()}.tgz", archive)
    with tarfile.open(archive) as tar:
        (directory / "coredns").write_bytes(tar.extractfile("coredns").read())
    (directory / "coredns").chmod(0o755)
    archive.unlink()


def conda_forge(packages, names, directory):
    prefix = directory / "environment"
    run("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages)
    for name in names:
        (prefix / "bin" / name).rename(directory / name)
    remove(prefix)


def fetched(name, from_conda_forge, from_release):
    """Either source gives the same versions, so which one was used is no part of the recipe."""
    return cached(name, Path(__file__).read_text(), from_conda_forge if shutil.which("micromamba") else from_release)


def kubernetes(minor):
    version = KUBERNETES[minor]
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}"]
    return fetched(
        f"kubernetes-{minor}", partial(conda_forge, packages, KUBERNETES_PROGRAMS), partial(kubernetes_release, version)
    )


def coredns():
    return fetched("coredns", partial(conda_forge, [f"coredns={COREDNS}"], ["coredns"]), coredns_release)
