# One chain of a Gibbs sampler for the one-dimensional probit item model.
# Arguments: sampler, votes.csv, seed, output. Writes the seconds taken, then for each kept iteration the
# discriminations and intercepts on a standardised trait, then the mean scores, as doubles.
arguments <- commandArgs(trailingOnly = TRUE)
votes <- as.matrix(read.csv(arguments[2]))
seed <- as.integer(arguments[3])
set.seed(seed)
filled <- scale(votes)
filled[is.na(filled)] <- 0
start <- as.numeric(scale(prcomp(filled)$x[, 1]))
if (cor(start, filled[, 1]) < 0) start <- -start

if (arguments[1] == "pscl") {
  suppressMessages(library(pscl))
  seconds <- system.time(capture.output(
    fit <- ideal(rollcall(votes), maxiter = 10000, burnin = 1000, thin = 1, store.item = TRUE)
  ))[["elapsed"]]
  trait <- fit$x[, , 1]
  discrimination <- fit$beta[, , 1]
  difficulty <- fit$beta[, , 2]
} else {
  suppressMessages(library(MCMCpack))
  seconds <- system.time(
    fit <- MCMCirt1d(votes, burnin = 1000, mcmc = 9000, seed = seed, theta.start = start, store.item = TRUE)
  )[["elapsed"]]
  trait <- fit[, startsWith(colnames(fit), "theta")]
  discrimination <- fit[, startsWith(colnames(fit), "beta")]
  difficulty <- fit[, startsWith(colnames(fit), "alpha")]
}
center <- rowMeans(trait)
spread <- apply(trait, 1, sd) * sign(discrimination[, 1])
items <- cbind(discrimination * spread, discrimination * center - difficulty)
writeBin(c(seconds, as.numeric(t(items)), colMeans((trait - center) / spread)), arguments[4])
