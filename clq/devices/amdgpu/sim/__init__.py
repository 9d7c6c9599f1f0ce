"""A simulator of the gfx1100 in wave32 mode, which runs the machine code that the chip would get."""
