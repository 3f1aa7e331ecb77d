"""Tables, loops and conditions, and the program that tracing them gives."""
