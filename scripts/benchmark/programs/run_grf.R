# Rscript run_grf.R FILE: grf's forest at its defaults. With two arms, its doubly robust effect.
library(grf)

table <- read.csv(commandArgs(trailingOnly = TRUE)[1])
X <- as.matrix(table[setdiff(names(table), c("y", "arm"))])
if (max(table$arm) > 1) {
  forest <- multi_arm_causal_forest(X, table$y, factor(table$arm), seed = 1)
  cat("{}\n")
} else {
  effect <- average_treatment_effect(causal_forest(X, table$y, table$arm, seed = 1))
  cat(sprintf('{"grf": %f, "Its standard error": %f}\n', effect[1], effect[2]))
}
