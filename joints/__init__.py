"""One world's joints: their coordinates, limits, motors and springs, and the direct solve of trees and loops.

These are the engine's parts, written for use inside a `jointwise.fuse.Kernel`. Programs use `jointwise` itself.
"""
