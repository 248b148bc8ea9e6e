"""Builds, or finds in the cache, everything that a host's disk is made of."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from . import debian, images, programs
from .cache import cached
from .disk import Parts
from .host import Settings
from .labs import Lab
from .system import run


def import_images(parts, coredns, directory):
    """Lets a throwaway host's containerd unpack the images, and keeps its store."""
    lab = Lab("image-import")
    lab.down()
    try:
        host = lab.up("seed", Settings(number=99), parts)
        archive = host.directory / "image.tar"
        for image in images.all_images(parts, coredns, host.directory):
            image.save(archive)
            with open(archive, "rb") as data:
                host.run("ctr", "-n", "k8s.io", "images", "import", "-", stdin=data)
        host.run("systemctl", "stop", "kubelet", "containerd")
        run("cp", "-alT", host.directory / "var/lib/containerd", directory)
    finally:
        lab.down()


def provision():
    debian.install_tools()
    kubernetes = {minor: programs.kubernetes(minor) for minor in programs.KUBERNETES}
    parts = Parts(debian.root_filesystem(), debian.testing_programs(), kubernetes)
    coredns = programs.coredns()
    sources = [path.read_text() for path in (Path(__file__), Path(images.__file__), images.PAUSE_SOURCE)]
    recipe = (sources, [directory.name for directory in (*parts.directories(), coredns)])
    return replace(parts, images=cached("images", recipe, partial(import_images, parts, coredns)))
