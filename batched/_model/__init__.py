"""The description of a world on the host, and how it becomes arrays."""
