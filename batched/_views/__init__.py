"""Running worlds, and the views that read and write them."""
