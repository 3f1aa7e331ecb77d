"""A program's forward and reverse derivatives, as further programs."""
