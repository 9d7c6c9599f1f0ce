"""The implicit edges that a queue gives its commands, and the check for edges that are missing."""
