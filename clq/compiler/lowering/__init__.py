"""Lowerings: each replaces operations that no back end implements, and so cannot be left out."""
