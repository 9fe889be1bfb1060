# Usage: Rscript oracle.R FOLDER counts|logs TEST REFERENCE JOB...
# Reads values.bin (doubles, a sample at a time) and samples.tsv (group, then covariates) from the
# folder, and writes R's answer to each job as JOB.tsv. REFERENCE may be "rest".
# If TEST is a formula, its last coefficient is tested; or, if REFERENCE is one too, all that it lacks.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
test <- arguments[3]
reference <- arguments[4]
jobs <- arguments[-(1:4)]
suppressMessages(library(edgeR))
if (any(jobs %in% c("deseq2", "filtering", "ratio", "poscounts", "vst"))) suppressMessages(library(DESeq2))

samples <- read.delim("samples.tsv", stringsAsFactors = TRUE)
x <- matrix(readBin("values.bin", "double", file.size("values.bin") / 8), ncol = nrow(samples))
x[is.nan(x)] <- NA
by_formula <- startsWith(test, "~")
reduced <- if (startsWith(reference, "~")) as.formula(reference)
if (reference == "rest") {
  # With sums to zero, the first coefficient is this share of (test - mean of the others).
  k <- nlevels(samples$group)
  samples$group <- relevel(samples$group, test)
  contrasts(samples$group) <- contr.sum(k) * (k - 1) / k
} else if (!by_formula) {
  samples$group <- relevel(relevel(samples$group, test), reference)
}
formula <- if (by_formula) as.formula(test) else reformulate(names(samples))
m <- model.matrix(formula, samples)
tested <- if (by_formula) ncol(m) else 2
if (!is.null(reduced)) tested <- which(!colnames(m) %in% colnames(model.matrix(reduced, samples)))
shown <- max(tested)

# Older releases are given the spans that are today's defaults.
span <- function(n) chooseLowessSpan(n, small.n = 50, min.span = 0.3, power = 1 / 3)
is_current <- packageVersion("edgeR") >= "4.8"

if (arguments[2] == "counts") y <- calcNormFactors(DGEList(x, group = samples$group))
logs <- function() if (arguments[2] == "counts") cpm(y, log = TRUE) else x
delayedAssign("dispersed", estimateDisp(y, m, span = if (!is_current) span(sum(rowSums(x) >= 5))))
columns <- function(change, stat, p) {
  data.frame(log2FoldChange = change, stat = stat, pvalue = p, padj = p.adjust(p, "BH"))
}
moderated <- function(values, ...) {
  fit <- eBayes(lmFit(values, m), ...)
  if (is.null(reduced)) return(columns(fit$coefficients[, shown], fit$t[, shown], fit$p.value[, shown]))
  # limma's own F ignores how voom's weights correlate the coefficients. This one is exact.
  squares <- function(one) one$sigma^2 * one$df.residual
  f <- (squares(lmFit(values, m[, -tested, drop = FALSE])) - squares(fit)) / length(tested) / fit$s2.post
  if (!is(values, "EList")) stopifnot(all.equal(unname(f), topTable(fit, tested, Inf, sort.by = "none")$F))
  columns(fit$coefficients[, shown], f, pf(f, length(tested), fit$df.total, lower.tail = FALSE))
}
from_edger <- function(table, stat) columns(table[[length(tested)]], table[[stat]], table$PValue)
likelihood_ratio <- function() from_edger(glmLRT(glmFit(dispersed, m), coef = tested)$table, "LR")
size_factors <- function(type) {
  sizeFactors(estimateSizeFactors(DESeqDataSetFromMatrix(round(x), samples, ~1), type = type))
}

answer <- function(job) switch(job,
  tmm = y$samples$norm.factors,
  tmmwsp = calcNormFactors(x, method = "TMMwsp"),
  ratio = size_factors("ratio"),
  poscounts = size_factors("poscounts"),
  log_cpm = t(logs()),
  vst = t(if (nrow(x) > 2000) vst(round(x)) else varianceStabilizingTransformation(round(x))),
  expr = as.integer(filterByExpr(x, group = samples$group)),
  filtering = {
    # Each sample holds p-values, of genes in rising order of their means.
    dds <- DESeq(makeExampleDESeqDataSet(nrow(x), 4), quiet = TRUE)
    t(apply(x, 2, function(p) {
      mcols(dds)$WaldPvalue_condition_B_vs_A <- p
      results(dds, filter = seq_along(p), cooksCutoff = FALSE)$padj
    }))
  },
  deseq2 = {
    dds <- DESeqDataSetFromMatrix(round(x), samples, formula)
    complete <- sum(rowSums(round(x) == 0) == 0)
    few <- complete < min(100, 0.01 * sum(rowSums(x) > 0))
    fit <- function(...) DESeq(dds, quiet = TRUE, sfType = if (few) "poscounts" else "ratio", ...)
    dds <- if (is.null(reduced)) fit() else fit(test = "LRT", reduced = reduced)
    as.data.frame(
      if (by_formula) results(dds, name = resultsNames(dds)[shown])
      else results(dds, contrast = c("group", test, reference))
    )
  },
  edger = if (ncol(samples) > 1 || reference == "rest" || by_formula) likelihood_ratio() else {
    with(exactTest(dispersed)$table, columns(logFC, NA, PValue))
  },
  edger_glm = likelihood_ratio(),
  edger_ql = from_edger(glmQLFTest(glmQLFit(y, m, legacy = FALSE), coef = tested)$table, "F"),
  voom = moderated(if (is_current) voom(y, m) else voom(y, m, span = span(nrow(x)))),
  limma_trend = moderated(logs(), trend = TRUE),
  limma = moderated(logs())
)
for (job in jobs) {
  write.table(answer(job), paste0(job, ".tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}
