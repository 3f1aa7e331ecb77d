"""Write a function for one world; run it for many, as one fused kernel or through plain XLA.

The function keeps its data in `Table`s and its control flow in `each` and `when`. Everything
between those is ordinary JAX on small arrays. See docs/architecture.md.
"""

from ._cache import cache_folder, digest, remembered, source_digest
from ._cuda.runtime import cuda_driver_version
from ._kernel import Kernel, Memo, by_world, on_each_device
from ._llvm.host import instruction_set
from ._operations import fusing_problem
from ._tracing.control import clear, each, on_gpu, repeat, routine, when
from ._tracing.table import Table
