"""Count models and linear models for many genes at once, a gene to each lane of a vector.

==================  =========================================================================
`normal_equations`  Weighted least squares on one design, which every fit below is built on
`linear_model`      A weighted linear model for each gene
`count_model`       A vector of genes under a negative-binomial model
`count_fit`         Newton's method for their rates
`count_rates`       The most likely rates, and their deviance
`count_scoring`     Rates by Fisher scoring, stopped where DESeq2 and edgeR stop it
`count_dispersion`  The Cox-Reid likelihood of a dispersion, and its peak
`count_shrinkage`   The posterior mode of a contrast under a heavy-tailed prior
`quasi_deviance`    Deviances adjusted for small counts, for the quasi-likelihood test
`variance_ratios`   The likelihood of the prior on variances with unequal degrees of freedom
`f_distribution`    The upper tail of F, for the p-values of moderated tests
`exact_test`        Counts at a common library size, and the tails of edgeR's exact test
`two_means`         The quasi-Poisson test for two sets of cells
`local_lines`       The local straight lines of lowess
`trimmed_mean`      The trimmed mean of log ratios behind TMM
==================  =========================================================================

A *lane* is one of the numbers that a vector instruction handles together. Samples with the same row
of the design matrix share a *pattern*, and enter the equations through their sums. The factor with
the most *levels* is *absorbed*: the other *columns* are centred within each of its levels, so it
needs no columns of its own. A sample's mean count is its *size* (its library size or size factor)
times its pattern's *rate*. The *dispersion* d gives a count the variance mean + d * mean^2.
"""

from cellkin._kernels import vector_modules

__path__.append(vector_modules(__file__))
