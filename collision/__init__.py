"""One world's shapes: which pairs may touch, where they do, and the buffer that holds those contacts.

These are the engine's parts, written for use inside a `jointwise.fuse.Kernel`. Programs use `jointwise` itself.
"""
