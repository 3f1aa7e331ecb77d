import re
from pathlib import Path

import jax
import pytest

from jointwise.fuse._llvm import ffi

HEADER = "xla/ffi/api/c_api.h"


@pytest.fixture
def rewrite(tmp_path, monkeypatch):
    text = Path(jax.ffi.include_dir(), HEADER).read_text()
    monkeypatch.setattr(jax.ffi, "include_dir", lambda: str(tmp_path))

    def write(old, new):
        changed, count = re.subn(old, new, text)
        assert count
        (tmp_path / HEADER).parent.mkdir(parents=True)
        (tmp_path / HEADER).write_text(changed)

    return write


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("API_MAJOR 0", "API_MAJOR 1", "has version 1"),
        ("define XLA_FFI_API_MINOR", "define SOMETHING", "has version 0.-1"),
        ("  XLA_FFI_Args args;", "  int flags; XLA_FFI_Args args;", "layout of XLA_FFI_CallFrame"),
        (r"  void\*\* rets;", "  void** rets; int more;", "layout of XLA_FFI_Rets"),
        (r"  _XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_Type_Register\);", "", "layout of XLA_FFI_Api"),
        ("struct XLA_FFI_Buffer {", "struct XLA_FFI_Tensor {", "layout of XLA_FFI_Buffer"),
    ],
)
def test_a_changed_interface_is_not_trusted(rewrite, old, new, cause):
    rewrite(old, new)
    with pytest.raises(ffi.UnavailableError, match=cause):
        ffi.known_version()


def test_nor_is_a_missing_header(rewrite):
    with pytest.raises(ffi.UnavailableError, match="cannot be read"):
        ffi.known_version()


def test_a_later_version_with_the_same_layout_is(rewrite):
    rewrite(r"API_MINOR \d+", "API_MINOR 99")
    assert ffi.known_version() == (0, 99)
