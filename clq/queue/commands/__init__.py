"""Typed commands over bytes, which every API commits."""
