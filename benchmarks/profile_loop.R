# The profiling loop for two groups, on DESeq2 and cluster::silhouette.
# It follows measuring.R, takes a folder, and prints its cost, then each iteration's genes on a line.
suppressMessages(library(DESeq2))
folder <- commandArgs(trailingOnly = TRUE)[1]
all_counts <- as.matrix(read.delim(file.path(folder, "counts.tsv.gz"), row.names = 1))
labels <- factor(read.delim(file.path(folder, "samples.tsv"))$condition)

cost({
  selected <- list()
  group <- labels
  counts <- all_counts[apply(all_counts, 1, max) >= 10, ]
  repeat {
    dds <- DESeqDataSetFromMatrix(counts, data.frame(group), ~group)
    table <- results(DESeq(dds, quiet = TRUE))
    genes <- which(table$padj < 0.05 & abs(table$log2FoldChange) > 0.5)
    selected <- c(selected, paste(rownames(counts)[genes], collapse = "\t"))
    distances <- as.dist(1 - cor(counts[genes, ], method = "spearman"))
    kept <- cluster::silhouette(as.integer(group), distances)[, "sil_width"] >= 0
    if (all(kept)) break
    counts <- counts[, kept]
    group <- group[kept]
  }
})
writeLines(unlist(selected))
