"""Programs as plain JAX, for any device."""
