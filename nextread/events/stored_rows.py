"""Rows are stored with the names and types of their columns, so that columns can be added, moved and widened."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = str
"""Describes the bytes of a row, such as `ts:<i8 context:|u1:4`: each column's name, type and any length."""


def columns_of(dtype: np.dtype[Any]) -> Columns:
    """`dtype` must have no padding."""
    fields = ((name, dtype[name].base.str, *dtype[name].shape) for name in dtype.names or ())
    return " ".join(":".join(map(str, field)) for field in fields)


@lru_cache(maxsize=64)
def _dtype_of(columns: Columns) -> np.dtype[Any]:
    fields = (column.split(":") for column in columns.split())
    return np.dtype([(name, kind, tuple(map(int, shape))) for name, kind, *shape in fields])


def read_rows(data: bytearray, columns: Columns, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Read rows that were stored with `columns`, as rows of `dtype`. If the two agree, nothing is copied."""
    if _agree(columns, dtype):
        return np.frombuffer(data, dtype)
    return conform(np.frombuffer(data, _dtype_of(columns)), dtype)


@lru_cache(maxsize=64)
def _agree(columns: Columns, dtype: np.dtype[Any]) -> bool:
    return columns == columns_of(dtype)


def conform(rows: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy columns by name. One that `rows` lacks is zero, and one that `dtype` lacks is left out.

    A column of several values keeps them in their places, so it may grow only at its end.
    """
    if rows.dtype == dtype:
        return rows
    conformed = np.zeros(len(rows), dtype)
    for name in set(dtype.names or ()) & set(rows.dtype.names or ()):
        shared = tuple(map(slice, map(min, rows[name].shape, conformed[name].shape)))
        conformed[name][shared] = rows[name][shared]
    return conformed
