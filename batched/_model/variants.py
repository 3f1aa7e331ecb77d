"""A body's variants, of which each world has one.

The parts that stand in for each other share one of the scene's shapes, so a hundred hulls cost what one does. That
shape's `part` says, in each world, which of them it is.
"""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jointwise._schema import NO_PART, PROPERTIES
from jointwise.collision import GROUNDS, MESH
from jointwise.fuse import digest

from .shapes import Shape, Slot
from .textures import Texture, numbered

MOST_VARIANTS = 4096
# Parts that share a shape must agree on the first, and on whether they use the second. The step's code depends on both.
_FIXED = [name for name, row in PROPERTIES["shapes"].items() if row.role == "fixed" and name != "density"]
_USED = ("solref", "restitution", "rolling_friction", "torsional_friction", "partner_spin_friction", "surface_velocity")


def slots_of(owner: str, variants: Any) -> list[Slot]:
    """Each has copies of its parts."""
    if not isinstance(variants, list | tuple) or not variants:
        raise TypeError(f"{owner}: `variants` must be a list that is not empty, of shapes or of lists of shapes.")
    if len(variants) > MOST_VARIANTS:
        raise ValueError(f"{owner} can have at most {MOST_VARIANTS:,} variants, not {len(variants):,}. Use fewer.")
    slots: dict[Any, Slot] = {}
    for number, variant in enumerate(variants):
        seen: Counter[Any] = Counter()
        for part in variant if isinstance(variant, list | tuple) else [variant]:
            _require_part(f"{owner}, variant {number}", part)
            seen[key := _likeness(part)] += 1
            slot = slots.setdefault((key, seen[key]), [None] * len(variants))
            own = slot[number] = unslotted(part)
            own._slot = slot
    return list(slots.values())


def unslotted(shape: Shape) -> Shape:
    """A copy that stands in for no others."""
    return copy.deepcopy(shape, {id(shape._slot): None})


def _require_part(owner: str, part: Any) -> None:
    if not isinstance(part, Shape):
        raise TypeError(f"{owner}: {part!r} is not a shape, such as Sphere(0.1).")
    if part._kind in GROUNDS and not (part._kind == MESH and part.visual):
        raise ValueError(f"{owner}: {part} is not convex. Use primitives and hulls, or a Mesh with visual=True.")
    if part.fluid[0]:
        raise ValueError(f"{owner}: {part} has a `fluid`, which cannot differ by world. Leave that out.")


def _likeness(part: Shape) -> tuple[Any, ...]:
    values = part._values
    used = (bool(values[name].any()) for name in _USED)
    return part._kind, part._name, values["color"][3] > 0, *(values[name].tobytes() for name in _FIXED), *used


def every_part(shapes: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """The shapes, and then the other parts that they stand for. Each comes with its shape's number."""
    others = [(s, part) for s, shape in enumerate(shapes) for part in shape._slot or () if part and part is not shape]
    return [*enumerate(shapes), *others]


@dataclass(frozen=True, eq=False)
class Variants:
    """What a choice of variant writes. A body that has none counts as having one."""

    counts: np.ndarray  # For each body.
    masses: dict[str, np.ndarray]  # For each variant of each body in turn.
    shape_body: np.ndarray
    parts: np.ndarray  # For each variant of each shape's body in turn: its number in `every_part`, or `NO_PART`.
    values: dict[str, np.ndarray]  # Of each part, for the properties in which any differ.
    differs: dict[str, np.ndarray]  # For each shape, whether its own parts do.

    @property
    def first_mass(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    @property
    def first_part(self) -> np.ndarray:
        return (counts := self.counts[self.shape_body]).cumsum() - counts

    @cached_property
    def _digest(self) -> bytes:
        arrays = self.counts, self.shape_body, self.parts, *self.masses.values(), *self.values.values()
        return digest([*self.values], *(array.tobytes() for array in arrays))

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variants) and self._digest == other._digest


def variants_of(
    bodies: Sequence[Any], shapes: Sequence[Shape], shape_body: np.ndarray, textures: Sequence[Texture]
) -> Variants | None:
    if not any(body.variants for body in bodies):
        return None
    counts, (holders, parts) = [len(body.variants) or 1 for body in bodies], zip(*every_part(shapes), strict=True)
    masses = [body._masses(number) for body, count in zip(bodies, counts, strict=True) for number in range(count)]
    numbers = {id(part): number for number, part in enumerate(parts)}
    chosen = [part for shape, b in zip(shapes, shape_body, strict=True) for part in shape._slot or [shape] * counts[b]]
    values, differs, given = {}, {}, [numbered(part, textures) for part in parts]
    for name in (name for name, row in PROPERTIES["shapes"].items() if row.role != "fixed"):
        own = np.array([one[name] for one in given])
        if len(unlike := [s for s, value in zip(holders, own, strict=True) if (value != own[s]).any()]):
            values[name], differs[name] = own, np.isin(np.arange(len(shapes)), unlike)
    return Variants(
        np.array(counts),
        {name: np.array([one[name] for one in masses]) for name in masses[0]},
        shape_body,
        np.array([numbers.get(id(part), NO_PART) for part in chosen], np.int32),
        values,
        differs,
    )
