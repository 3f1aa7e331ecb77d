"""Scripted motion: paths, and the controller that follows them."""
