"""Model files. Only the modules here import `mujoco`, and only when a file is loaded."""
