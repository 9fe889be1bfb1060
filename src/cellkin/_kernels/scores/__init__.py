"""What scores a row for each group, and what tells whether two groups have a gap between them.

===============  ============================================================================
`projection`     Products of many rows with a few directions, with the same bits on any threads
`lawson_hanson`  Non-negative least squares: a row as a mixture of the groups
`label_model`    Each group's probability before and after a row's label, and the sums that
                 fit how often labels are wrong
`discriminant`   Two sets of points on the line that best tells them apart
`density_gaps`   The emptiest stretch of that line
===============  ============================================================================

A *target* is a vector to be fitted by the *columns* of a least-squares problem. A row's *evidence*
for a group is its log density under that group. *Sharpness* scales the evidence and *bias* shifts
it for each group. ``chances[l, k]`` is the probability that a row of group k is labelled l. Two
groups *overlap* as far as the same rows are probable under both.
"""

from cellkin._kernels import vector_modules

__path__.append(vector_modules(__file__))
