"""Commands: their validation at enqueue, their order, and their recording."""
