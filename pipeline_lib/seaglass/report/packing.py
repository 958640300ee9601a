"""The page's data, compressed. assets/unpacking.js reads it back."""

import base64
import json
import zlib
from typing import Any

import numpy as np
import pandas as pd


def packed_table(table: pd.DataFrame) -> dict[str, Any]:
    """Each column as 32-bit numbers. Text is stored once, and its column holds positions."""
    return {str(name): _column(column) for name, column in table.items()}


def packed_json(content: Any) -> str:
    """Lists and dicts, as compressed JSON."""
    return _compressed(json.dumps(content, separators=(",", ":"), allow_nan=False).encode())


def _column(column: pd.Series) -> dict[str, Any]:
    if column.dtype.kind == "f":
        # A large level, such as a price, needs more digits than its small changes leave in 32 bits.
        wide = column.abs().max() > 1e3 * (column.max() - column.min())
        kind, layout = ("Float64", "<f8") if wide else ("Float32", "<f4")
        return {"kind": kind, "bytes": _compressed(column.to_numpy(layout).tobytes())}
    if column.dtype.kind in "iub":
        return {"kind": "Int32", "bytes": _compressed(column.to_numpy("<i4").tobytes())}
    codes, names = pd.factorize(column.fillna(""))
    return _column(pd.Series(np.asarray(codes))) | {"names": packed_json(list(names))}


def _compressed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
