"""Which backend runs on a device, and the check that decides it on a GPU."""
