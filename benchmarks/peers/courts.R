# Votes and peers for courts and legislatures. Arguments: task, input, output, seed.
# Writes a CSV: MCMCpack's votes, or a sampler's draws of the voters with its seconds in the first column.
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
seed <- as.integer(arguments[4])
set.seed(seed)
suppressMessages(library(MCMCpack))
if (task %in% c("SupremeCourt", "Rehnquist")) {
  write.csv(get(data(list = task)), arguments[3], row.names = FALSE)
  quit()
}

votes <- read.csv(arguments[2])
if (task == "dynamic") {
  start <- c(2, -2, 1, 2, 1, -1, 2, -1, -1)
  seconds <- system.time(draws <- MCMCdynamicIRT1d(
    t(votes[, 1:9]), item.time.map = votes$time, theta.start = start, burnin = 2000, mcmc = 20000, thin = 5,
    tau2.start = rep(0.1, 9), c0 = -1, d0 = -1, store.item = FALSE, seed = seed,
    theta.constraints = list(Stevens = "-", Thomas = "+")
  ))[["elapsed"]]
  draws <- draws[, startsWith(colnames(draws), "theta")]
} else if (task == "irt1d") {
  filled <- scale(votes)
  filled[is.na(filled)] <- 0
  start <- as.numeric(scale(prcomp(filled)$x[, 1]))
  seconds <- system.time(
    draws <- MCMCirt1d(as.matrix(votes), burnin = 1000, mcmc = 9000, thin = 10, seed = seed, theta.start = start)
  )[["elapsed"]]
} else {
  suppressMessages(library(pscl))
  d <- if (task == "ideal2") 2 else 1
  seconds <- system.time(capture.output(
    fit <- ideal(rollcall(as.matrix(votes)), d = d, maxiter = 10000, burnin = 5000, thin = 100)
  ))[["elapsed"]]
  draws <- fit$x[, , 1]
}
write.csv(cbind(seconds, draws), arguments[3], row.names = FALSE)
