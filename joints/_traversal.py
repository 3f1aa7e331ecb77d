"""What the joints and the trees need to know of the solver's schedule."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from jax import Array

from ._graph import Forest
from ._rules import Rules


class Traversal(Protocol):
    """The order in which bodies and degrees of freedom are visited."""

    branches: bool  # Whether a branch that no world takes costs nothing, so that hinges can have a path of their own.

    def each_dof(self, rules: Rules, j: Array, body: Callable[[Any], None]) -> None:
        """Each of a joint's degrees of freedom, in no order."""

    def dofs_in_turn(self, rules: Rules, j: Array, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        """Each of a joint's degrees of freedom, in an order that never changes."""

    def by_depth(self, forest: Forest, bodies: np.ndarray, body: Callable[[Array], None], reverse: bool) -> None:
        """Each of these bodies, after its parent."""

    def seen_by_child(self, forest: Forest, b: Array, response: Array) -> Array:
        """The response of a body's parent, as that body's rows are to assume it."""
