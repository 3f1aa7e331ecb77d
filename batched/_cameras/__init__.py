"""What a camera sees in every world."""

from .image import Image, capture
from .raster import assets_of

__all__ = ["Image", "assets_of", "capture"]
