"""Helm, which only the hosts that ask for it get: from conda-forge with micromamba, else from its own releases."""

import os
import shutil
import tarfile
from functools import partial

from .cache import cached
from .debian import architecture
from .programs import conda_forge, download

VERSIONS = {3: "3.19.0", 4: "4.2.0"}


def release(version, directory):
    mirror = os.environ.get("LAB_HELM_MIRROR", "https://get.helm.sh")
    archive = directory / "helm.tgz"
    download(f"{mirror}/helm-v{version}-linux-{architecture()}.tar.gz", archive)
    with tarfile.open(archive) as tar:
        (directory / "helm").write_bytes(tar.extractfile(f"linux-{architecture()}/helm").read())
    archive.unlink()


def program(major):
    version = VERSIONS[major]
    from_conda_forge = partial(conda_forge, [f"kubernetes-helm={version}"], ["helm"])
    fetch = from_conda_forge if shutil.which("micromamba") else partial(release, version)
    return cached(f"helm-{major}", version, fetch) / "helm"
