"""What an enqueue of the Python API asks for, in NumPy's terms, and how each becomes a command."""
