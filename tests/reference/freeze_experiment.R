# Write frozen_experiment.json: simulated data, and what estimatr makes of it. Needs estimatr and jsonlite.
# From the project's root:
#
#   Rscript tests/reference/freeze_experiment.R

library(estimatr)

set.seed(17)
n <- 288
school <- rep(1:72, times = rep(c(2, 3, 5, 6), 18))
district <- (school - 1) %/% 24
share <- c(0.3, 0.5, 0.7)[district + 1]
data <- data.frame(
  school = school,
  district = district,
  pair = (seq_len(n) + 1) %/% 2,
  x = round(rnorm(n), 2),
  g = sample(c("a", "b", "c"), n, replace = TRUE),
  w = round(runif(n, 0.5, 3), 1),
  treated = rbinom(n, 1, share),
  arm = sample(c("a", "b", "c"), n, replace = TRUE),
  by_school = as.integer(runif(72)[school] < share),
  arm_by_school = sample(rep(c("a", "b", "c"), 24))[school],
  in_pair = as.vector(replicate(n / 2, sample(0:1)))
)
data$y <- with(data, round(x + district + (g == "b") + treated * (1 + x) + by_school * district + rnorm(72)[school] + rnorm(n), 2))

figures <- function(fit, treatment) {
  terms <- grep(paste0("^", treatment, "[a-c]?$"), names(fit$coefficients))
  list(estimate = I(unname(fit$coefficients[terms])), std_error = I(unname(fit$std.error[terms])), df = I(unname(fit$df[terms])))
}
lin <- function(treatment, covariates, ...) {
  figures(lm_lin(reformulate(treatment, "y"), covariates = covariates, data = data, ...), treatment)
}
stratified <- ~ x + factor(district)

frozen <- list(
  estimatr = format(packageVersion("estimatr")),
  data = data,
  cases = list(
    plain = lin("treated", ~x),
    categorical = lin("treated", ~ x + g),
    weighted = lin("treated", ~ x + g, weights = w),
    hc0 = lin("treated", ~x, se_type = "HC0"),
    hc1 = lin("treated", ~x, se_type = "HC1"),
    hc3 = lin("treated", stratified, se_type = "HC3"),
    arms = lin("arm", ~ x + g),
    strata = lin("treated", stratified),
    strata_weighted_arms = lin("arm", stratified, weights = w),
    clustered = lin("by_school", ~ x + g, clusters = school),
    clustered_weighted = lin("by_school", ~ x + g, clusters = school, weights = w),
    clustered_arms = lin("arm_by_school", ~x, clusters = school),
    clustered_strata = lin("by_school", stratified, clusters = school),
    clustered_strata_weighted = lin("by_school", stratified, clusters = school, weights = w),
    within_clusters = lin("treated", ~x, clusters = school),
    cr0 = lin("by_school", stratified, clusters = school, se_type = "CR0"),
    cr1 = lin("by_school", stratified, clusters = school, se_type = "stata"),
    unadjusted = figures(lm_robust(y ~ treated, data), "treated"),
    blocks = figures(difference_in_means(y ~ treated, data, blocks = district), "treated"),
    pairs = figures(difference_in_means(y ~ in_pair, data, blocks = pair), "in_pair")
  )
)
jsonlite::write_json(frozen, "tests/reference/frozen_experiment.json", digits = I(13), auto_unbox = TRUE, dataframe = "columns")
