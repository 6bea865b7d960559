"""The released code, taken from git, to run in a process of its own."""

import functools
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile

import pytest

from sayso.stores.base import EMPTY, Entry, Head, Slot
from tests.support.needs import ROOT, program

FORMAT_1 = "562af30"


@functools.cache
def checkout(commit):
    archive = subprocess.run([program("git"), "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout's history doesn't have the commit {commit}")
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder.name, filter="data")
    return folder


def run_released(script, *arguments, commit=FORMAT_1):
    """What `script` prints, as JSON, when it imports that release of Sayso."""
    env = {**os.environ, "PYTHONPATH": f"{checkout(commit).name}/lib"}
    return json.loads(subprocess.check_output([sys.executable, script, *arguments], env=env))


async def replay(writes, store):
    """Put a release's recorded writes in `store`."""
    heads = {}
    for write in writes:
        key, token = write["key"], write.get("token") or write["batch"]["token"]
        put = [Entry(Slot(name, at), value.encode()) for name, at, value in write["put"]]
        drop, head = [Slot(*slot) for slot in write["drop"]], heads.get(key, EMPTY)
        assert await store.append(key, head, token, json.dumps(write["batch"]).encode(), put, drop)
        heads[key] = Head(head.position + 1, token)
