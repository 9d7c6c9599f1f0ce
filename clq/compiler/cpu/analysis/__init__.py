"""Analyses that only the CPU back end needs. None of them changes the IR."""
