# Writes the files beside it. haven's classes are built by hand, so that base R is enough.
survey <- list2DF(list(
  site = structure(c(2, 2, 1, 1, 7, 7), labels = c(Oslo = 1, `Zürich` = 2),
                   class = c("haven_labelled", "vctrs_vctr", "double")),
  arm = factor(c("treated", "placebo", "treated", NA, "placebo", "treated"),
               levels = c("treated", "unused", "placebo")),
  rating = structure(c(1, 7, 9, -5, NA, 4), labels = c(never = 1, always = 7, refused = 9),
                     na_values = 9, na_range = c(-10, -1),
                     class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")),
  count = c(1L, NA, 3L, 4L, 5L, 6L),
  number = 1:6,
  done = c(TRUE, FALSE, NA, TRUE, TRUE, FALSE),
  town = c("NA", NA, iconv("Zürich", "UTF-8", "latin1"), "007", "a", "b")
))
survey$scaled <- scale(1:6, scale = FALSE)
survey$nested <- as.list(1:6)
class(survey) <- c("tbl_df", "tbl", "data.frame")
saveRDS(survey, "survey.rds")

first <- data.frame(estimate = c(0.1, 0.3), se = c(0.1, 0.2), row.names = c("a", "b"))
second <- transform(first, estimate = -estimate, year = c(1999, 2004))
helper <- function(x) x + 1
save(first, helper, second, file = "workspace.RData", compress = "xz")
