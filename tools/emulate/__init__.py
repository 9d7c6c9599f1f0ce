"""Runs Python with this checkout on other systems and processors. docs/contributing.md has the commands."""
