"""Write a function for one world; run it for many, as one fused kernel or through plain XLA.

The function keeps its data in `Table`s and its control flow in `each` and `when`. Everything
between those is ordinary JAX on small arrays. See docs/architecture.md.
"""

from ._control import clear, each, routine, when
from ._cpu import instruction_set
from ._kernel import Kernel, by_world, on_each_device
from ._table import Table

__all__ = ["Kernel", "Table", "by_world", "clear", "each", "instruction_set", "on_each_device", "routine", "when"]
