"""The `jointwise` command."""
