"""Recorded graphs and their replays."""
