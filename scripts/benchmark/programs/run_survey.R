# Rscript run_survey.R FILE: prints each leaf's mean of y and its standard error, as CSV.
suppressMessages(library(survey))
table <- read.csv(commandArgs(trailingOnly = TRUE)[1])
design <- svydesign(~groups, strata = ~strata, weights = ~weights, nest = TRUE, data = table)
write.csv(svyby(~y, ~leaf, design, svymean), row.names = FALSE)
