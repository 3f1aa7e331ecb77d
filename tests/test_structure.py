"""What import-linter cannot say in one rule, and the docstrings that the reference is made of."""

import importlib
import inspect

import grimp
import pytest

import jointwise as jw
from jointwise import envs, mjx


def test_a_package_is_used_only_through_its_init():
    graph = grimp.build_graph("jointwise", cache_dir=None)

    def package(module):
        return ".".join(module.split(".")[:2])

    def is_exported(module):
        """`from package import name` reads as an import of the module `name`, where a function has that name too."""
        owner, name = module.rsplit(".", 1)
        return name in getattr(importlib.import_module(owner), "__all__", ())

    reached = {
        (importer, module)
        for importer in graph.modules - {"jointwise.__main__"}
        for module in graph.find_modules_directly_imported_by(importer)
        if package(module) not in (module, package(importer)) and not is_exported(module)
    }
    assert reached == set()


def public_members(owner):
    for name, member in inspect.getmembers(owner):
        code = member.fget if isinstance(member, property) else member
        if (
            not name.startswith("_")
            and callable(code)
            and (getattr(code, "__module__", "") or "").startswith("jointwise")
        ):
            yield f"{owner.__name__}.{name}", member


def views():
    """The classes of `worlds.bodies` and its like."""
    worlds = jw.Scene.from_file(jw.model_path("ant")).build()
    kinds = [
        type(getattr(worlds, name))
        for name, one in vars(jw.Worlds).items()
        if isinstance(one, property) and name[0] != "q"
    ]
    return [kind for kind in kinds if kind.__module__.startswith("jointwise")]


@pytest.mark.parametrize("module", [jw, jw.dynamics, jw.paths, jw.testing, envs, mjx])
def test_every_public_name_has_a_docstring(module):
    named = {name: getattr(module, name) for name in module.__all__}
    things = {name: one for name, one in named.items() if callable(one)}
    for owner in [one for one in things.values() if inspect.isclass(one)] + (views() if module is jw else []):
        things |= {owner.__name__: owner, **dict(public_members(owner))}
    own = {name: one.__doc__ if inspect.isclass(one) else inspect.getdoc(one) for name, one in things.items()}
    assert [name for name, text in own.items() if not text] == []
