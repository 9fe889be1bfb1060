# Measure, from outputs alone, the rules that the manuals of edgeR (4.8 or later) and DESeq2 leave out.
# Each input is built so that one unknown decides the answer. Run: Rscript benchmarks/probe_r.R
suppressMessages({ library(edgeR); library(DESeq2) })
set.seed(0)
show <- function(name, ...) cat(name, ":", format(c(...), digits = 5), "\n")

# edgeR's `average.ql.dispersion`. Two huge Poisson counts need next to no adjustment, so these
# genes have the quasi-dispersions `s2` at the abundances `x`.
x <- seq(0, 1, length.out = 1001)
estimate <- function(s2) {
  counts <- 1e6 + outer(sqrt(s2 * 1e6 / 2), c(-1, 1))
  glmQLFit(counts, dispersion = 0, offset = 0, AveLogCPM = x)$average.ql.dispersion
}
bias <- estimate(rep(10, 1001)) / 10 # of its adjustment, even at these counts
average <- function(s2) estimate(s2) / bias
show("for constant quasi-dispersions of 0.25, 0.9, 1.1 and 50",
     sapply(c(0.25, 0.9, 1.1, 50), function(s2) estimate(rep(s2, 1001))))
show("the quantile, on a gentle rise and on a gentle fall",
     (average(100 + x) - 100), (average(101 - x) - 100))
mixed <- average(rep_len(c(4, 400), 1001))
power <- uniroot(function(p) mean(c(4, 400)^p)^(1 / p) - mixed, c(0.01, 2))$root
show("the power of the mean of two interleaved values", power)
rough <- (3 + sin(7 * x) + rexp(1001)^2 / 4)^4
found <- average(rough)
smoothers <- expand.grid(span = seq(0.2, 0.9, 0.01), robust_rounds = 0:5)
smoothers$gap <- abs(mapply(
  function(f, iter) quantile(lowess(x, rough^0.25, f, iter)$y, 0.9)^4 / found - 1,
  smoothers$span, smoothers$robust_rounds
))
print(head(smoothers[order(smoothers$gap), ], 3), row.names = FALSE)

# With a dispersion, each round divides it by the last estimate, which changes the next one.
counts <- 1e6 * (1 + outer(rep(0.002, 1001), c(-1, 1)))
rounds <- Reduce(
  function(last, round) sum(nbinomUnitDeviance(counts[1, ], c(1e6, 1e6), 1e-6 / last)),
  1:4, 1, accumulate = TRUE
)
show("after 1 to 4 rounds", rounds[-1])
fit <- glmQLFit(counts, dispersion = 1e-6, offset = 0, AveLogCPM = x)
show("edgeR's", fit$average.ql.dispersion / bias)

# A gene is one of those behind `vst`'s trend if spreading its counts, at the same mean, moves others.
means <- c(3, 4, 5, 5.125, round(6 * 1.2^(1:23)))
counts <- t(sapply(means, function(m) {
  shares <- rgamma(8, 1 / (0.1 + 2 / m))
  rmultinom(1, 8 * m, shares)
}))
transformed <- function(counts) {
  dds <- DESeqDataSetFromMatrix(counts, data.frame(row.names = 1:8), ~1)
  sizeFactors(dds) <- rep(1, 8)
  assay(suppressMessages(vst(dds, nsub = 10)))
}
before <- transformed(counts)
used <- sapply(seq_along(means), function(gene) {
  ends <- order(counts[gene, ])[c(4, 8)]
  counts[gene, ends] <- counts[gene, ends] + c(-1L, 1L)
  any(transformed(counts)[-gene, ] != before[-gene, ])
})
show("the lowest mean that vst uses, of 3, 4, 5, 5.125...", min(means[used]))
show("the ranks that it uses among the 24 means above 5", which(used[means > 5]))
show("10 evenly spaced ranks", seq(1, 24, length.out = 10))
