# Prints the seconds that mashr takes, with marginal summaries, and writes its posterior means.
# Arguments: the estimates, their errors, the errors' correlation or "data-driven", and the output.
suppressMessages(library(mashr))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(file) as.matrix(read.csv(file, header = FALSE))
estimates <- read(arguments[1])
errors <- read(arguments[2])

canonical <- function(correlation) {
  V <- matrix(correlation, ncol(estimates), ncol(estimates))
  diag(V) <- 1
  data <- mash_set_data(estimates, errors, V = V)
  mash(data, cov_canonical(data), verbose = FALSE)
}

# With alpha = 1 all triplets share their covariances, which is mashr's fastest case.
data_driven <- function() {
  data <- mash_set_data(estimates, errors, alpha = 1)
  data <- mash_update_data(data, V = estimate_null_correlation_simple(data))
  strong <- get_significant_results(mash_1by1(data), 0.05)
  learned <- cov_ed(data, cov_pca(data, 5, subset = strong), subset = strong)
  mash(data, c(cov_canonical(data), learned), verbose = FALSE)
}

seconds <- system.time(
  fit <- if (arguments[3] == "data-driven") data_driven() else canonical(as.numeric(arguments[3]))
)
write.table(get_pm(fit), arguments[4], row.names = FALSE, col.names = FALSE)
cat(seconds[["elapsed"]])
