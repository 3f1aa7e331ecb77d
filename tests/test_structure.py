"""What import-linter cannot say in one rule, and the docstrings that the reference is made of."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import grimp
import pytest

import jointwise as jw
from jointwise import envs, joints, mjx

OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}


def test_a_package_is_used_only_through_its_init():
    graph = grimp.build_graph("jointwise", cache_dir=None)

    def package(module):
        return ".".join(module.split(".")[:2])

    def is_exported(module):
        """`from package import name` reads as an import of the module `name`, where a function has that name too."""
        owner, name = module.rsplit(".", 1)
        source = Path(importlib.import_module(owner).__file__).read_bytes()
        return any(isinstance(node, ast.alias) and node.name == name for node in ast.walk(ast.parse(source)))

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


def private_names(path):
    """Those that a file defines, and those that it uses on anything but `self`."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.ClassDef):
            defined |= {part.id for line in node.body for part in ast.walk(line) if is_stored(part)}
        elif isinstance(node, ast.Attribute) and re.fullmatch("_[a-z_]+", node.attr) and node.attr[1] != "_":
            is_own = ast.unparse(node.value) in ("self", "cls", "super()")
            if not is_own or isinstance(node.ctx, ast.Store):
                (defined if is_own else used).add(node.attr)
    return defined, used


def is_stored(node):
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def test_no_package_reaches_into_the_private_state_of_another():
    home = Path(jw.__file__).parent
    packages = [[path] for path in home.glob("*.py")]
    folders = {path for path in home.iterdir() if path.is_dir()} | {Path(one.__path__[0]) for one in (envs, joints)}
    reached = {}
    for files in packages + [list(folder.rglob("*.py")) for folder in folders]:
        names = {path: private_names(path) for path in files}
        own = set().union(*(defined for defined, _ in names.values()), OF_NAMED_TUPLES)
        reached |= {f"{path.parent.name}/{path.name}": used - own for path, (_, used) in names.items() if used - own}
    assert reached == {}
