"""The cache and the release downloads, against a mirror on loopback. Needs no root."""

import hashlib
import io
import os
import tarfile
import tempfile
import threading
import unittest
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

from hostlab import cache, programs, system
from hostlab.debian import architecture
from hostlab.system import LabError


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class ScratchHome(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.home = Path(scratch.name)
        self.apply(patch.object(system, "HOME", self.home))
        self.apply(patch.object(cache, "HOME", self.home))
        self.apply(patch.object(cache, "say"))

    def apply(self, patcher):
        patcher.start()
        self.addCleanup(patcher.stop)


class Cache(ScratchHome):
    def test_builds_once_for_each_recipe(self):
        builds = []
        first, again, changed = (cache.cached("thing", recipe, builds.append) for recipe in ("a", "a", "b"))
        self.assertEqual(first, again)
        self.assertNotEqual(first, changed)
        self.assertEqual(len(builds), 2)

    def test_an_interrupted_build_starts_afresh(self):
        def interrupted(directory):
            (directory / "half").touch()
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            cache.cached("thing", "a", interrupted)
        directory = cache.cached("thing", "a", lambda directory: (directory / "whole").touch())
        self.assertEqual(os.listdir(directory), ["whole"])

    def test_pruning_spares_what_is_recent_or_in_use(self):
        directories = [cache.cached("thing", recipe, lambda _: None) for recipe in ("recent", "in use", "old")]
        for directory in directories[1:]:
            os.utime(directory, (0, 0))
        cache.prune(in_use={directories[1]})
        self.assertEqual([directory.exists() for directory in directories], [True, True, False])


class ReleaseDownloads(ScratchHome):
    def setUp(self):
        super().setUp()
        self.mirror = self.home / "mirror"
        self.binaries = self.mirror / f"release/v1.34.3/bin/linux/{architecture()}"
        for name in programs.KUBERNETES_PROGRAMS:
            self.publish(self.binaries / name, name.encode())
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=self.mirror))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        url = f"http://127.0.0.1:{server.server_port}"
        self.apply(patch.dict(os.environ, LAB_KUBERNETES_MIRROR=url, LAB_COREDNS_MIRROR=url, no_proxy="127.0.0.1"))
        self.apply(patch("shutil.which", return_value=None))  # a machine without micromamba

    def publish(self, path, data, after_checksum=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        Path(f"{path}.sha256").write_text(hashlib.sha256(data).hexdigest() + after_checksum)

    def test_kubernetes_programs_arrive_executable(self):
        directory = programs.kubernetes("1.34")
        self.assertEqual(sorted(os.listdir(directory)), sorted(programs.KUBERNETES_PROGRAMS))
        self.assertEqual((directory / "kubelet").read_text(), "kubelet")
        self.assertEqual((directory / "kubelet").stat().st_mode & 0o777, 0o755)

    def test_coredns_is_unpacked_from_its_archive(self):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            tar.add(self.binaries / "kubectl", "coredns")
        name = f"coredns_1.8.4_linux_{architecture()}.tgz"
        self.publish(self.mirror / "v1.8.4" / name, archive.getvalue(), f"  {name}\n")
        self.assertEqual((programs.coredns() / "coredns").read_text(), "kubectl")

    def test_a_damaged_download_is_refused_and_not_cached(self):
        (self.binaries / "kubelet").write_text("damaged")
        with self.assertRaisesRegex(LabError, "kubelet does not match"):
            programs.kubernetes("1.34")
        self.publish(self.binaries / "kubelet", b"fixed")
        self.assertEqual((programs.kubernetes("1.34") / "kubelet").read_text(), "fixed")

    def test_a_download_without_a_checksum_is_refused(self):
        (self.binaries / "kubelet.sha256").unlink()
        with self.assertRaisesRegex(LabError, "kubelet and its checksum.*404"):
            programs.kubernetes("1.34")
