# Times fixest on the job that peers.py left in a folder, and prints the result as JSON: Rscript fixest.R FOLDER
library(fixest)
setFixest_notes(FALSE)
setFixest_nthreads(0) # every core, as for the other tools
folder <- commandArgs(trailingOnly = TRUE)[1]
job <- jsonlite::fromJSON(file.path(folder, "job.json"))

read_column <- function(name) {
  path <- file.path(folder, name)
  if (job$kinds[[name]] == "text") readLines(path) else readBin(path, job$kinds[[name]], job$rows)
}
data <- list2DF(sapply(names(job$kinds), read_column, simplify = FALSE))
options <- list(vcov = if (is.null(job$cluster)) "hetero" else reformulate(job$cluster))
if (!is.null(job$weights)) options$weights <- reformulate(job$weights)
answer <- function() {
  fit <- do.call(feols, c(list(as.formula(job$formula), quote(data)), options))
  list(nobs = nobs(fit), coef = I(unname(coef(fit)[job$terms])), se = I(as.numeric(se(fit)[job$terms])))
}

linux <- file.exists("/proc/self/clear_refs")
resident <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) * 1024 / 1e6
}
invisible(gc())
if (linux) {
  cat("5", file = "/proc/self/clear_refs")
  before <- resident("VmRSS")
}
result <- answer()
result$megabytes <- if (linux) resident("VmHWM") - before else NA

times <- c()
while (length(times) < job$repeats && sum(times) < job$budget) {
  start <- Sys.time()
  answer()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
result$seconds <- min(times)
cat(jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA, na = "null"))
