"""Built directories, named after their recipe and visible only once complete."""

import hashlib
import time

from .system import HOME, locked, remove, say

KEEP_UNUSED_SECONDS = 24 * 3600


def cached(name, recipe, build):
    """Returns the directory that build(directory) fills, building it unless this recipe already was."""
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    directory = HOME / "cache" / name / digest
    if not directory.exists():
        with locked(f"cache.{name}"):
            if not directory.exists():
                say(f"building {name}")
                partial = directory.with_name("partial")
                remove(partial)
                partial.mkdir(parents=True)
                build(partial)
                partial.rename(directory)
    directory.touch()
    return directory


def prune(in_use):
    """Frees what older recipes built, once no checkout has asked for it for a day."""
    for directory in HOME.glob("cache/*/*"):
        idle = time.time() - directory.stat().st_mtime
        if idle > KEEP_UNUSED_SECONDS and directory not in in_use:
            remove(directory)
