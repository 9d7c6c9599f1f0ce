"""clq's own small IR: scalar SSA values in basic blocks."""
