"""The cache of compiled code follows its sources, and is not needed."""

import os
import subprocess
import sys
from pathlib import Path

import mnarimpute as mi
from mnarimpute import compiled

CALLER = """
from mnarimpute.compiled import needs_compiling, slow_kernel
import callee

step = callee.step

@slow_kernel
def total(pair):
    return step(pair[0])

print(needs_compiling(), total(callee.make(1)))
"""
CALLEE = """
from collections import namedtuple
from mnarimpute.compiled import kernel

make = {name} = namedtuple("{name}", "first")

@kernel
def step(x):
    return x + {added}
"""


def run_kernels(folder, name="Pair", added=1, **environment):
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(name=name, added=added))
    given = os.environ | {"PYTHONPATH": str(Path(mi.__file__).parents[1])} | environment
    command = [sys.executable, "-B", folder / "caller.py"]
    return subprocess.run(command, env=given, stdout=subprocess.PIPE, text=True).stdout.strip()


def test_the_cache_follows_the_sources_of_other_files(tmp_path):
    assert run_kernels(tmp_path) == "True 2"
    assert run_kernels(tmp_path) == "False 2"
    assert run_kernels(tmp_path, added=5) == "True 6"
    assert run_kernels(tmp_path, "Renamed", added=5) == "True 6"


def test_kernels_import_only_what_the_cache_follows():
    root = Path(mi.__file__).parent
    for file in root.rglob("*.py"):
        lines = [line.split() for line in file.read_text("utf-8").splitlines()]
        if any(line and line[0].startswith("@") and line[0].endswith("kernel") for line in lines):
            sources = [line[1].split(".") for line in lines if line[:1] == ["from"]]
            parts = {source[1] for source in sources if source[0] == "mnarimpute"}
            assert parts <= {file.parent.name, *compiled.SHARED}, file


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file, since root may write to any folder
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run_kernels(tmp_path, **homes) == "True 2"
