import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jointwise.fuse import _cache

CHILD = """
import sys, numpy as np
from jointwise.fuse import Kernel

def scale(table):
    print("traced")
    table[()] = table[()] * float(sys.argv[1])

print(Kernel(scale, sys.argv[1].encode())(np.ones(40, np.float32))[0].sum())
"""
DERIVING = """
import sys, jax, numpy as np
from jointwise.fuse import Kernel, each

def power(x, factor, count):
    print("traced")
    each(count, lambda _: x.__setitem__((), x[()] * factor[()]))

kernel, given = Kernel(power, b"power"), (np.float32([3]), np.float32([2]))
total = lambda *both: kernel(*both, settings=[int(sys.argv[2])])[0].sum()
print(*(derive(total, int(sys.argv[1]))(*given)[0] for derive in (jax.grad, jax.jacfwd)))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JOINTWISE_CACHE", str(tmp_path))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return tmp_path / "kernels"


def in_child(*numbers, script=CHILD):
    return subprocess.check_output([sys.executable, "-c", script, *map(str, numbers)], text=True).split()


def test_processes_that_start_together_leave_kernels_that_a_later_one_runs_without_tracing(folder):
    with ThreadPoolExecutor(4) as pool:
        assert [words[-1] for words in pool.map(in_child, (2, 2, 3, 2))] == ["80.0", "80.0", "120.0", "80.0"]
    assert not list(folder.glob("*.part"))
    assert in_child(3) == ["120.0"]
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert in_child(3) == ["traced", "120.0"]


def test_derivatives_are_kept_too_each_for_its_own_inputs_and_length_of_tape(folder):
    assert in_child(0, 2, script=DERIVING) == ["traced", "4.0", "4.0"]
    assert in_child(1, 2, script=DERIVING) == ["traced", "12.0", "12.0"]
    assert in_child(1, 2, script=DERIVING) == ["12.0", "12.0"]
    assert in_child(1, 10, script=DERIVING)[-2:] == ["15360.0", "15360.0"]


def test_a_damaged_entry_is_made_again(folder):
    _cache.remembered("other", lambda: b"another kernel")
    (other,) = folder.iterdir()
    _cache.remembered("key", lambda: b"machine code")
    (path,) = set(folder.iterdir()) - {other}
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for damaged in (*flipped, *(whole[:i] for i in range(len(whole))), whole + b"\0", other.read_bytes()):
        path.write_bytes(damaged)
        assert _cache.remembered("key", lambda: b"made again") == b"made again"
        assert _cache.remembered("key", pytest.fail) == b"made again"


def test_readers_see_whole_entries_while_others_write_and_trim(folder, monkeypatch):
    monkeypatch.setattr(_cache, "_MOST_BYTES", 350_000)

    def use(turn):
        content = bytes([turn % 7]) * 100_000
        return _cache.remembered(turn % 7, lambda: content) == content

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(400)))


def test_the_entry_used_longest_ago_goes_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(_cache, "_MOST_BYTES", 2500)
    for key in "ab":
        _cache.remembered(key, lambda: bytes(1000))
    (folder / "notes.txt").write_bytes(bytes(5000))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    _cache.remembered("a", pytest.fail)
    _cache.remembered("c", lambda: bytes(1000))
    assert [_cache.remembered(key, lambda: b"new") for key in "acb"] == [bytes(1000), bytes(1000), b"new"]
    assert (folder / "notes.txt").exists()


def test_code_is_not_taken_from_a_folder_that_others_can_write_to(folder):
    _cache.remembered("key", lambda: b"planted")
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write"):
        assert _cache.remembered("key", lambda: b"own") == b"own"


def test_it_works_with_no_folder(folder, monkeypatch):
    folder.write_text("A file is in the way.")
    with pytest.warns(RuntimeWarning, match="cannot be made"):
        assert _cache.remembered("key", lambda: b"code") == b"code"
    monkeypatch.setenv("JOINTWISE_CACHE", "off")
    assert [_cache.remembered("key", lambda code=code: code) for code in (b"1", b"2")] == [b"1", b"2"]
