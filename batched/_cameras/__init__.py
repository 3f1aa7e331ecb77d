"""What a camera sees in every world."""

from .image import Image, capture
