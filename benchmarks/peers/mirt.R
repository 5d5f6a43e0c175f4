# Rscript mirt.R TASK DATA.csv: prints the seconds, then the estimates.
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[2])
set.seed(1)
seconds <- system.time(estimates <- switch(arguments[1],
  one = coef(mirt(data, 1, SE = TRUE, verbose = FALSE), simplify = TRUE)$items[, "a1"],
  scores = fscores(mirt(data, 1, verbose = FALSE))[, 1],
  five = {
    traits <- "A = 1-5\nC = 6-10\nE = 11-15\nN = 16-20\nO = 21-25\nCOV = A*C*E*N*O"
    found <- mirt(data[rowSums(!is.na(data)) > 0, ], traits, method = "MHRM", SE = TRUE, verbose = FALSE)
    between <- coef(found, simplify = TRUE)
    anchors <- between$items[cbind(c(2, 6, 13, 16, 21), 1:5)]
    (between$cov * outer(sign(anchors), sign(anchors)))[lower.tri(between$cov)]
  },
  groups = {
    # Every intercept is free in each group, so the differences are those that the data identify.
    found <- multipleGroup(data[-1], 1, as.character(data[[1]]), invariance = "slopes", SE = TRUE, verbose = FALSE)
    each <- lapply(coef(found, printSE = TRUE), function(group) sapply(head(group, -1), function(item) item[, "d"]))
    c(each[[2]][1, ] - each[[1]][1, ], sqrt(each[[1]][2, ]^2 + each[[2]][2, ]^2))
  }
))[["elapsed"]]
cat(seconds, estimates, "\n")
