"""The functions of the C API: what the specification asks of their arguments, and each mistake's code.

Each has its C name, takes its parameters as ../entries.py converts them, and fails by raising Error.
"""
