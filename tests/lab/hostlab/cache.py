"""Built folders, named after their recipe and visible only once complete."""

import hashlib
import time

from .system import HOME, locked, remove, say

KEEP_UNUSED_SECONDS = 24 * 3600


def cached(name, recipe, build):
    """Returns the folder that build(folder) fills, building it unless this recipe already was."""
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    folder = HOME / "cache" / name / digest
    if not folder.exists():
        with locked(f"cache.{name}"):
            if not folder.exists():
                say(f"building {name}")
                partial = folder.with_name("partial")
                remove(partial)
                partial.mkdir(parents=True)
                build(partial)
                partial.rename(folder)
    folder.touch()
    return folder


def prune(in_use):
    """Frees what older recipes built, once no checkout has asked for it for a day."""
    for folder in HOME.glob("cache/*/*"):
        idle = time.time() - folder.stat().st_mtime
        if idle > KEEP_UNUSED_SECONDS and folder not in in_use:
            remove(folder)
