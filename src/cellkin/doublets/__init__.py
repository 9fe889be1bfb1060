"""Which droplets hold two cells, learnt from doublets that are made of the cells themselves.

=============  ================================================================================
`made`         Made doublets, and the space in which they lie beside the real cells
`surplus`      Pairs of populations that form more doublets than chance would
`classifier`   The evidence that a cell is a doublet, from where the made ones lie
`calibration`  The share of doublets, and the evidence as a probability
`pairs`        The two types that a doublet is made of
=============  ================================================================================

A *made* doublet is the sum of two cells of a batch, its *parents*, with some of its counts lost.
The idea is that of Wolock et al. (2019) and of Bais and Kostka (2020).
"""
