# Rscript lavaan.R MODEL DATA.csv: WLSMV with ordered outcomes. Prints the seconds and the CFI, then the
# loadings and regressions, then their standard errors.
suppressMessages(library(lavaan))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[2])
outcomes <- lavNames(lavaanify(arguments[1]), "ov.ind")
seconds <- system.time(found <- sem(arguments[1], data, ordered = outcomes, parameterization = "delta"))[["elapsed"]]
estimates <- subset(parameterEstimates(found), op %in% c("~", "=~"))
cat(seconds, fitMeasures(found, "cfi.scaled"), estimates$est, estimates$se, "\n")
