"""Widening, or whole-function vectorization: runs many work-items at once, one in each lane of a vector.

All of it rests on these:

- Between two barriers nothing orders different work-items, so any interleaving of them is right. Each one's
  own accesses keep their order wherever they may overlap.
- A lane that is on holds exactly what its work-item computes. A lane that is off holds anything, but never
  poison, since masks are computed from all lanes.
- What the neutral passes proved, such as that a divisor is not zero or an access is in bounds, holds only for
  lanes that are on. A block may even run with none on.
"""
