"""What is kept of a profile's groups, and its use on samples from other studies.

=============  ==========================================================================
`genes`        Matching a query's genes to the reference's
`profiles`     The groups' summaries, and the same on the genes that a query has
`markers`      The genes that best tell each pair of groups apart
`transfer`     Each group's probability for a sample
`pools`        Sets of like cells in a query
`swaps`        The markers that a pool has lost and gained, beside its best group
`novelty`      Whether the reference lacks the type of a pool
`absences`     The markers that a filter took out of a query
`composition`  A bulk sample as a mixture of the groups
=============  ==========================================================================

The *query* is the new matrix. A gene's *share* is its part of a sample's RNA, and its *root* is
the square root of that. A *count share* is the share that one count stands for.
"""
