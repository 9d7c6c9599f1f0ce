"""Analyses: they compute facts about a function, and never change it."""
