"""Make MJX's own functions hand our models and data to ours."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from ._data import Data
from ._io import is_ours
from ._model import Model

_default = {"is ours": False}


def install(ours: Mapping[str, Callable], default: bool) -> None:
    from mujoco import mjx
    from mujoco.mjx._src import support

    _default["is ours"] = default
    for name, function in (vars(mjx) | {"contact_force": support.contact_force}).items():
        if inspect.isfunction(function) and not name.startswith("_") and not hasattr(function, "jointwise"):
            either = _dispatching(function, ours.get(name, unsupported(name)))
            for module in (mjx, sys.modules[function.__module__]):
                if getattr(module, name, None) is function:
                    setattr(module, name, either)


def unsupported(name: str) -> Callable:
    def refuse(*arguments: Any, **keywords: Any) -> Any:
        instead = "`jw.capture(data.worlds, ...)` draws images" if "render" in name else "`forward` runs every stage"
        raise NotImplementedError(
            f"jointwise has no `mjx.{name}`. {instead}, and `jw.dynamics` has the equations of motion."
        )

    return refuse


def _is_missing_warp(impl: Any) -> bool:
    """Playground's randomisers build their environment once more with its default, only to read its model."""
    return str(getattr(impl, "value", impl)).lower() == "warp" and find_spec("warp") is None


def _dispatching(theirs: Callable, ours: Callable) -> Callable:
    from mujoco.mjx._src.dataclasses import PyTreeNode

    signature = inspect.signature(theirs)

    @functools.wraps(theirs)
    def either(*arguments: Any, **keywords: Any) -> Any:
        given = (*arguments, *keywords.values())
        is_named = False
        if "impl" in signature.parameters and not any(isinstance(x, PyTreeNode) for x in given):
            impl = signature.bind_partial(*arguments).arguments.get("impl", keywords.get("impl"))
            is_named = is_ours(impl) or (impl is None and _default["is ours"]) or _is_missing_warp(impl)
        return (ours if is_named or any(isinstance(x, Model | Data) for x in given) else theirs)(*arguments, **keywords)

    either.jointwise = True  # type: ignore[attr-defined]
    return either
