# One dbarts tree. The arguments and the result are described in ../peers.py.
library(dbarts)

arguments <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.csv(arguments[1], header = FALSE))
sizes <- as.list(setNames(as.integer(arguments[2:4]), c("chains", "draws", "thinning")))
control <- dbartsControl(
  n.trees = 1L, n.chains = 1L, n.threads = 1L, n.thin = sizes$thinning, n.cuts = 255L,
  useQuantiles = TRUE, keepTrainingFits = FALSE, updateState = FALSE
)

set.seed(0)
seconds <- 0
leaves <- character()
for (chain in seq_len(sizes$chains)) {
  sampler <- dbarts(
    table[, -ncol(table)], table[, ncol(table)],
    tree.prior = cgm(power = 2, base = 0.95), control = control
  )
  spent <- system.time(result <- sampler$run(sizes$draws, sizes$draws))
  seconds <- seconds + spent[["user.self"]] + spent[["sys.self"]]
  leaves[chain] <- sprintf("[%s]", toString(colSums(result$varcount) + 1))
}
cat(sprintf('{"seconds": %f, "compile_seconds": 0, "leaves": [%s]}\n', seconds, toString(leaves)))
