"""One world's step, as a fused kernel."""
