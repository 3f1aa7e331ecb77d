"""How a model is to be imported."""

import os
from collections.abc import Sequence
from typing import NamedTuple


class Options(NamedTuple):
    """Those of `Scene.from_file`."""

    floating: bool = False
    package_dirs: Sequence[str | os.PathLike] = ()
    decompose: bool = False
    soft_contacts: bool | None = None
