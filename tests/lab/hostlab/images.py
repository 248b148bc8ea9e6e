"""Container images assembled from the lab's programs, so that no host needs the internet."""

import hashlib
import io
import json
import re
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from .debian import ETCD_PROGRAMS, architecture
from .programs import CONTROL_PLANE_PROGRAMS, COREDNS, KUBERNETES
from .system import attempt, run

REGISTRY = "registry.k8s.io"
PAUSE_SOURCE = Path(__file__).with_name("pause.c")


@dataclass
class Image:
    tags: list
    files: dict
    entrypoint: list = None
    symlinks: dict = field(default_factory=dict)

    def layer(self):
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
            for name, source in self.files.items():
                tar.add(source, name[1:])
            for name, target in self.symlinks.items():
                entry = tarfile.TarInfo(name[1:])
                entry.type, entry.linkname = tarfile.SYMTYPE, target
                tar.addfile(entry)
        return layer.getvalue()

    def save(self, path):
        """Writes a one-layer archive that `ctr images import` reads."""
        layer = self.layer()
        config = {
            "architecture": architecture(),
            "os": "linux",
            "config": {"Entrypoint": self.entrypoint, "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": self.tags, "Layers": ["layer.tar"]}]
        parts = {
            "layer.tar": layer,
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps(manifest).encode(),
        }
        with tarfile.open(path, "w") as tar:
            for name, data in parts.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))


def with_libraries(root, *programs):
    """Maps each of root's programs, and the libraries they load, to its file on this machine."""
    loaded = re.findall(r"(/\S+) \(0x", attempt("chroot", root, "ldd", *programs).stdout)
    paths = sorted({*programs, *loaded})
    resolved = run("chroot", root, "readlink", "-f", *paths).splitlines()
    return {path: root / real[1:] for path, real in zip(paths, resolved, strict=True)}


def kubernetes_images(root, programs_by_minor):
    extensions = [f"/{path.relative_to(root)}" for path in root.glob("usr/lib/*/xtables/*.so")]
    netfilter = with_libraries(root, "/usr/sbin/xtables-nft-multi", "/usr/sbin/nft", "/usr/sbin/conntrack", *extensions)
    iptables = {
        f"/usr/sbin/{family}{tool}": "xtables-nft-multi"
        for family in ("iptables", "ip6tables")
        for tool in ("", "-save", "-restore")
    }
    # conda-forge's position-independent Go programs need libc's loader.
    libc = with_libraries(root, "/usr/bin/true")
    for minor, directory in programs_by_minor.items():
        version = KUBERNETES[minor]
        for name in CONTROL_PLANE_PROGRAMS:
            yield Image([f"{REGISTRY}/{name}:v{version}"], {f"/usr/local/bin/{name}": directory / name, **libc})
        files = {"/usr/local/bin/kube-proxy": directory / "kube-proxy", **netfilter}
        yield Image([f"{REGISTRY}/kube-proxy:v{version}"], files, symlinks=iptables)


def newest_etcd_image(parts):
    version = re.search(r"Version: (\S+)", run(parts.testing / "etcd", "--version"))[1]
    programs = {f"/usr/bin/{name}": parts.testing / name for name in ETCD_PROGRAMS}
    return Image([f"{REGISTRY}/etcd:{version}-0"], {**with_libraries(parts.debian, "/usr/bin/etcd"), **programs})


def all_images(parts, coredns, scratch):
    root = parts.debian
    yield from kubernetes_images(root, parts.kubernetes)
    yield newest_etcd_image(parts)
    yield Image([f"{REGISTRY}/coredns/coredns:v{COREDNS}"], {"/coredns": coredns / "coredns"}, ["/coredns"])
    etcd = ("/usr/bin/etcd", "/usr/bin/etcdctl")
    yield Image([f"{REGISTRY}/etcd:3.5.16-0"], with_libraries(root, *etcd, "/usr/bin/etcdutl"))
    # As the older images of 3.5 are.
    yield Image([f"{REGISTRY}/etcd:3.5.16-no-etcdutl"], with_libraries(root, *etcd))
    run("cc", "-static", "-o", scratch / "pause", PAUSE_SOURCE)
    yield Image([f"{REGISTRY}/pause:3.10", f"{REGISTRY}/pause:3.10.1"], {"/pause": scratch / "pause"}, ["/pause"])
    yield Image(["lab.test/busybox:1"], {"/bin/busybox": root / "usr/bin/busybox"}, ["/bin/busybox"])
