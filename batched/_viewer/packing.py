"""Pack arrays into little text. `web/recording.js` unpacks them.

Each is rounded to whole steps, and replaced by its differences along the first axis, which are small. Their signs move
to the lowest bit and their bytes are grouped by rank, so that deflate meets long runs of zeros.
"""

import base64
import zlib
from typing import Any, NamedTuple

import numpy as np


class Channel(NamedTuple):
    values: np.ndarray
    step: float = 1  # The precision to keep.


def pack(channels: dict[str, Channel]) -> dict[str, Any]:
    layout, parts = [], []
    for name, (values, step) in channels.items():
        values = np.where(np.isfinite(values), values, 0).astype(float)
        step = max(step, float(abs(values).max(initial=0)) / 2**29)
        whole = np.rint(values / step).astype(np.int32).reshape(len(values), values[0].size)
        changes = np.diff(whole, axis=0, prepend=np.int32(0)).T.ravel()
        parts.append(((changes << 1) ^ (changes >> 31)).astype("<i4").view(np.uint8).reshape(-1, 4).T.tobytes())
        layout.append({"name": name, "shape": values.shape, "step": step})
    return {"layout": layout, "bytes": base64.b64encode(zlib.compress(b"".join(parts))).decode()}
