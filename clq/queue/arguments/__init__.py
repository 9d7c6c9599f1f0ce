"""From a launch's sizes and arguments to its launch block."""
