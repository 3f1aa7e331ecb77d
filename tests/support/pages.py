"""Read what a replay page holds, and what a browser draws."""

import base64
import io
import json
import math
import re
import time
import zlib

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt


def read(path):
    """The page's data, and its unpacked channels."""
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))[1])
    return data, unpacked(data["channels"])


def unpacked(packed):
    stream, arrays = io.BytesIO(zlib.decompress(base64.b64decode(packed["bytes"]))), {}
    for one in packed["layout"]:
        codes = np.frombuffer(stream.read(4 * math.prod(one["shape"])), np.uint8).reshape(4, -1).T @ 256 ** np.arange(4)
        changes = (codes >> 1) ^ -(codes & 1)
        arrays[one["name"]] = changes.reshape(-1, one["shape"][0]).cumsum(1).T.reshape(one["shape"]) * one["step"]
    return arrays


class Picture:
    """The canvas as it is shown. Each mask says which pixels have a colour, in the light or the shade."""

    def __init__(self, page):
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self.box = page.locator("canvas").bounding_box()
        self.pixels = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=self.box))).convert("RGB")).astype(int)
        red, green, blue = self.pixels.transpose(2, 0, 1)
        self.orange = (red > green + 25) & (green > blue + 35)
        self.blue = (blue > green + 35) & (green > red + 35)
        self.red = (red > 2 * green) & (red > 2 * blue) & (red > 90)
        self.green = (green > 2 * red) & (green > 2 * blue) & (green > 90)
        self.violet = (blue > red + 40) & (red > green + 50)
        self.teal = (red < 40) & (green > 110) & (abs(green - blue) < 25)

    def deepest(self, mask):
        """The point of the page that is furthest inside a mask."""
        assert mask.any()
        y, x = np.unravel_index(distance_transform_edt(mask).argmax(), mask.shape)
        return self.box["x"] + int(x), self.box["y"] + int(y)


def until(holds, page, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "It never happened."
        page.wait_for_timeout(50)
