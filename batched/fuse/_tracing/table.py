"""Per-item storage that a kernel updates in place."""

from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .jax_internals import flatten
from .primitives import Column, allocate_p, in_turn_p, read_p, write_p

Row = TypeVar("Row")
_ARRAYS = {bool: np.bool_, int: np.int32}


class Table(Generic[Row]):
    """Rows of small arrays, for use inside a `Kernel`.

    A row is one array, or a named tuple or dict of them; `table.field` is the table of that field alone.
    `table[i]` and `table[i, k]` read and write by leading indices, which may differ by world, and `table[()]`
    takes everything. A traced index that is out of range means the last row.
    """

    __slots__ = ("_columns", "_leaves", "_structure")

    def __init__(self, columns: Any) -> None:
        self._columns = columns
        leaves, self._structure = flatten(columns)
        self._leaves: tuple[Column, ...] = tuple(leaves)

    @staticmethod
    def field(*shape: int, dtype: type = float, symmetric: bool = False) -> Any:
        """Describe one array of a row. Only the lower triangle of a `symmetric` matrix is computed and kept."""
        return Column(shape, jax.dtypes.canonicalize_dtype(_ARRAYS.get(dtype, dtype)), symmetric)

    @classmethod
    def empty(cls, rows: int | tuple[int, ...], row: Any) -> "Table[Any]":
        """A table of `field`s, each of which must be written before its value is used."""
        return cls._allocate(rows, row, False)

    @classmethod
    def zeros(cls, rows: int | tuple[int, ...], row: Any) -> "Table[Any]":
        """A table of `field`s, filled with zeros."""
        return cls._allocate(rows, row, True)

    @classmethod
    def constant(cls, arrays: Any) -> "Table[Any]":
        """A read-only table of NumPy arrays, which all worlds share."""

        def column(array: np.ndarray) -> Column:
            dtype = np.dtype(np.int32) if array.dtype.kind in "iu" else jax.dtypes.canonicalize_dtype(array.dtype)
            return Column(array.shape, dtype, constant=array.astype(dtype))

        return cls(jax.tree.map(column, arrays))

    @classmethod
    def join(cls, *tables: "Table[Any]") -> "Table[Any]":
        """The tables side by side, with tuples for rows. One access to it is cheaper than one to each."""
        return cls(tuple(table._columns for table in tables))

    @classmethod
    def _allocate(cls, rows: int | tuple[int, ...], row: Any, zeroed: bool) -> "Table[Any]":
        leading = rows if isinstance(rows, tuple) else (rows,)
        table = cls(jax.tree.map(lambda f: Column((*leading, *f.shape), f.dtype, f.symmetric), row))
        allocate_p.bind(columns=table._leaves, zeroed=zeroed)
        return table

    def __len__(self) -> int:
        return self._leaves[0].shape[0]

    def __contains__(self, field: str) -> bool:
        """For a table whose rows are mappings."""
        return field in self._columns

    def __getattr__(self, name: str) -> "Table[Any]":
        if name.startswith("_") or (isinstance(self._columns, dict) and name not in self._columns):
            raise AttributeError(name)
        return Table(self._columns[name] if isinstance(self._columns, dict) else getattr(self._columns, name))

    def __getitem__(self, index: Any) -> Row:
        return self._structure.unflatten(read_p.bind(*self._indices(index), columns=self._leaves))

    def __setitem__(self, index: Any, row: Row | Any) -> None:
        self._write(index, row, add=False)

    def add(self, index: Any, row: Row | Any) -> None:
        """`table[index] += row`, in one access. For booleans that is `|=`."""
        self._write(index, row, add=True)

    def fetch_add(self, index: Any, amount: Any) -> Any:
        """Add to an integer, and return what it was. The items of a parallel loop take their turns in order."""
        old = self._in_turn(index, amount, add=True)
        self.add(index, amount)
        return old

    def exchange(self, index: Any, value: Any) -> Any:
        """Replace an integer, and return what it was. The items of a parallel loop take their turns in order."""
        old = self._in_turn(index, value, add=False)
        self.add(index, value - old)
        return old

    def _in_turn(self, index: Any, value: Any, add: bool) -> Any:
        old: Any = self[index]
        if not isinstance(old, jax.Array) or old.shape or old.dtype != np.int32:
            raise TypeError("Only one 32-bit integer at a time can be changed in turn.")
        return in_turn_p.bind(old, jnp.asarray(value, np.int32), *self._indices(index), add=add)[0]

    def _write(self, index: Any, row: Any, add: bool) -> None:
        if any(column.constant is not None for column in self._leaves):
            raise TypeError("A constant table cannot be written. Make one with Table.zeros instead.")
        indices, values = self._indices(index), self._structure.flatten_up_to(row)
        for column, value in zip(self._leaves, values, strict=True):
            if np.shape(value) not in ((), column.shape[len(indices) :]):
                raise ValueError(f"A row of shape {column.shape[len(indices) :]} cannot hold shape {np.shape(value)}.")
        write_p.bind(*values, *indices, columns=self._leaves, add=add)

    def _indices(self, index: Any) -> tuple[Any, ...]:
        indices = index if isinstance(index, tuple) else (index,)
        leading = self._leaves[0].shape[: len(indices)]
        for column in self._leaves:
            if len(indices) > len(column.shape) - 2 * column.symmetric or column.shape[: len(indices)] != leading:
                raise IndexError(f"{len(indices)} indices do not fit a field of shape {column.shape}.")
        for i, size in zip(indices, leading, strict=True):
            if isinstance(i, slice) or np.ndim(i) or (isinstance(i, int) and not 0 <= i < size):
                raise IndexError(f"A table index must be one integer from 0 to {size - 1}, not {i}.")
        return indices
