# Prints the seconds that mash() takes with canonical covariances and marginal summaries.
suppressMessages(library(mashr))
files <- commandArgs(trailingOnly = TRUE)
read <- function(file) as.matrix(read.csv(file, header = FALSE))
data <- mash_set_data(read(files[1]), read(files[2]))
cat(system.time(mash(data, cov_canonical(data), verbose = FALSE))[["elapsed"]])
