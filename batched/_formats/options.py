"""How a model is to be imported."""

import os
from collections.abc import Sequence
from typing import NamedTuple


class Options(NamedTuple):
    """Those of `Scene.from_file`, and what `jointwise.mjx` needs besides."""

    floating: bool = False
    package_dirs: Sequence[str | os.PathLike] = ()
    decompose: bool = False
    soft_contacts: bool | None = None
    ignore: Sequence[str] = ()
    # What the scene must have room for, although the model does not use it now. "friction" is soft friction loss,
    # "tendons" are those that exert no force, "joints" are frames of their own for the joints of one body, "rays" are
    # the true faces of hidden meshes, and "fluid" is drag.
    room: frozenset[str] = frozenset()
