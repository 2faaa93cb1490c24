# Prints the seconds that mash() takes with canonical covariances and marginal summaries.
suppressMessages(library(mashr))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(file) as.matrix(read.csv(file, header = FALSE))
estimates <- read(arguments[1])
V <- matrix(as.numeric(arguments[3]), ncol(estimates), ncol(estimates))
diag(V) <- 1
data <- mash_set_data(estimates, read(arguments[2]), V = V)
cat(system.time(mash(data, cov_canonical(data), verbose = FALSE))[["elapsed"]])
