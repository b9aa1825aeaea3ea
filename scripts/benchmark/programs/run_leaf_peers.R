# Rscript run_leaf_peers.R PEER FILE: fits the rows of FILE where `train` is 1, and prints the
# fit's CPU seconds and then a prediction for every row.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2], stringsAsFactors = TRUE)
train <- table[table$train == 1, names(table) != "train"]
set.seed(0)

pruned_rpart <- function(formula, ...) {
  tree <- rpart::rpart(formula, train, cp = 0, minbucket = 5, minsplit = 10, ...)
  best <- tree$cptable[which.min(tree$cptable[, "xerror"]), "CP"]
  predict(rpart::prune(tree, best), table)
}

eight_leaves <- function(formula, ...) {
  tree <- rpart::rpart(formula, train, cp = 0, minbucket = 5, minsplit = 10, xval = 0, ...)
  predict(rpart::prune(tree, min(tree$cptable[tree$cptable[, "nsplit"] < 8, "CP"])), table)
}

peers <- list(
  eight_rates = function() eight_leaves(cbind(exposure, y) ~ ., method = "poisson"),
  eight_means = function() eight_leaves(y ~ ., method = "anova"),
  tgp = function() {
    inputs <- setdiff(names(train), "y")
    tgp::btgp(train[inputs], train$y, table[inputs], pred.n = FALSE, verb = 0)$ZZ.km
  },
  poisson = function() table$Holders * pruned_rpart(cbind(Holders, y) ~ ., method = "poisson"),
  survival = function() pruned_rpart(survival::Surv(y, status) ~ ., method = "exp")
)

seconds <- system.time(predictions <- peers[[arguments[1]]]())
cat(format(c(sum(seconds[1:2]), predictions), digits = 15), sep = "\n")
