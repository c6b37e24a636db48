# Write frozen_did.json. Needs didimputation, fixest, bacondecomp and jsonlite. From the project's root:
#
#   Rscript tests/reference/freeze_did.R

library(didimputation)
library(bacondecomp)

castle <- read.csv("examples/castle.csv")
castle$first <- ifelse(is.na(castle$effyear), 0, castle$effyear)
castle$cohort <- ifelse(is.na(castle$effyear), 10000, castle$effyear)
castle$id <- as.integer(factor(castle$state))
castle$region_year <- paste(castle$region, castle$year)
unbalanced <- castle[seq_len(nrow(castle)) %% 7 != 3, ]

imputation <- function(data, stage = NULL, ...) {
  fit <- function(...) as.data.frame(did_imputation(data, "l_homicide", "first", "year", "id", first_stage = stage, ...))
  columns <- c("term", "estimate", "std.error")
  list(overall = fit(...)[columns], event = fit(horizon = TRUE, pretrends = -5:-1, ...)[columns])
}

sun_abraham <- function(formula, data, cluster = ~state, ...) {
  fit <- feols(formula, data, cluster = cluster, fixef.tol = 1e-11, ...)
  rows <- function(table) data.frame(term = rownames(table), estimate = table[, 1], std.error = table[, 2], row.names = NULL)
  list(
    overall = rows(aggregate(fit, "att")),
    event = rows(aggregate(fit, "period")),
    cohort = rows(aggregate(fit, "cohort"))
  )
}

setFixest_estimation(fixef.tol = 1e-11)
plain <- l_homicide ~ sunab(cohort, year) | state + year
frozen <- list(
  versions = sapply(c("didimputation", "fixest", "bacondecomp"), function(name) format(packageVersion(name)), simplify = FALSE),
  imputation = list(
    plain = imputation(castle),
    controls = imputation(castle, ~ unemployrt | id + year),
    unbalanced = imputation(unbalanced),
    regions = imputation(castle, cluster_var = "region")
  ),
  sun_abraham = list(
    plain = sun_abraham(plain, castle),
    controls = sun_abraham(l_homicide ~ unemployrt + sunab(cohort, year) | state + year, castle),
    unbalanced = sun_abraham(plain, unbalanced),
    regions = sun_abraham(plain, castle, cluster = ~region),
    weights = sun_abraham(plain, castle, weights = ~popwt),
    effects = sun_abraham(l_homicide ~ sunab(cohort, year) | state + region_year, castle, ssc = ssc(K.adj = FALSE, G.adj = FALSE))
  ),
  bacon = bacon(l_homicide ~ post, castle[c("l_homicide", "post", "state", "year")], "state", "year", quietly = TRUE)
)
jsonlite::write_json(frozen, "tests/reference/frozen_did.json", digits = I(12), auto_unbox = TRUE, dataframe = "columns", pretty = TRUE)
