# Rscript run_split_peers.R METHOD FILE...: prints a line of JSON for each table, with the columns
# that rpart keeps by its one-error rule, and those that ctree splits on at its defaults.
suppressMessages({library(rpart); library(partykit)})
arguments <- commandArgs(trailingOnly = TRUE)
method <- if (arguments[1] %in% c("class", "poisson")) arguments[1] else "anova"
set.seed(0)

for (file in arguments[-1]) {
  table <- read.csv(file, stringsAsFactors = TRUE)
  if (method == "class") table$y <- factor(table$y)
  grown <- rpart(y ~ ., table, method = method, cp = 0.002, maxcompete = 0, maxsurrogate = 0)
  sizes <- grown$cptable
  best <- which.min(sizes[, "xerror"])
  chosen <- which(sizes[, "xerror"] <= sizes[best, "xerror"] + sizes[best, "xstd"])[1]
  if (!is.na(chosen)) grown <- prune(grown, sizes[chosen, "CP"] * (1 + 1e-9))
  tested <- ctree(y ~ ., table)
  inner <- setdiff(nodeids(tested), nodeids(tested, terminal = TRUE))
  used <- if (length(inner)) unlist(nodeapply(tested, inner, function(node) node$split$varid))
  cat(sprintf(
    '{"rpart": "%s", "ctree": "%s"}\n',
    paste(setdiff(grown$frame$var, "<leaf>"), collapse = " "),
    paste(names(tested$data)[used], collapse = " ")
  ))
}
