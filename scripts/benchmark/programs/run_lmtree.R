# Rscript run_lmtree.R plain|adjusted FILE...: prints a line of JSON for each trial's table.
# "adjusted" takes additive splines out of the outcome first, and tests only the effect.
suppressMessages(library(partykit))
arguments <- commandArgs(trailingOnly = TRUE)

for (file in arguments[-1]) {
  table <- read.csv(file, stringsAsFactors = TRUE)
  columns <- setdiff(names(table), c("y", "arm"))
  tested <- NULL
  if (arguments[1] == "adjusted") {
    is_smooth <- sapply(table[columns], function(x) is.numeric(x) && length(unique(x)) > 20)
    terms <- ifelse(is_smooth, sprintf("splines::bs(%s, df = 5)", columns), columns)
    fit <- suppressWarnings(lm(reformulate(c("arm", terms), "y"), table))
    table$y <- residuals(fit) + coef(fit)["arm"] * table$arm
    table$arm <- table$arm - mean(table$arm)
    tested <- 2
  }
  formula <- as.formula(paste("y ~ arm |", paste(columns, collapse = " + ")))
  tree <- lmtree(formula, table, parm = tested)
  effects <- coef(tree, drop = FALSE)[as.character(predict(tree, type = "node")), "arm"]
  root <- if (width(tree) > 1) names(tree$data)[tree$node$split$varid] else ""
  effects[is.na(effects)] <- 0
  cat(sprintf('{"root": "%s", "effects": [%s]}\n', root, paste(round(effects, 4), collapse = ",")))
}
