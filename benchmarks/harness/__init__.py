"""What the benchmarks share. Run a single module with `python -m`, from the folder `benchmarks`."""
