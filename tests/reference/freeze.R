# Fits every case in FOLDER/cases.json and writes the results to OUT. Run by freeze.py: Rscript freeze.R FOLDER OUT
suppressMessages({
  library(fixest)
  library(sandwich)
  library(estimatr)
  library(jsonlite)
})
setFixest_notes(FALSE)
arguments <- commandArgs(trailingOnly = TRUE)

plus <- function(...) paste(Filter(nzchar, c(...)), collapse = " + ")
parts <- function(text) strsplit(text, " + ", fixed = TRUE)[[1]]
cells <- function(data, name) interaction(data[strsplit(name, "^", fixed = TRUE)[[1]]], drop = TRUE)

# The columns that the absorbed effects stand for, less those that the constant and the others make redundant.
dummies <- function(data, absorb) {
  blocks <- lapply(parts(absorb), function(effect) {
    pieces <- strsplit(effect, "[][]")[[1]]
    level <- model.matrix(~ 0 + cells(data, pieces[1]))
    if (length(pieces) == 1) level else cbind(level, level * (data[[pieces[2]]] - mean(data[[pieces[2]]])))
  })
  all <- unname(cbind(1, do.call(cbind, blocks)))
  pivoted <- qr(all)
  all[, pivoted$pivot[2:pivoted$rank]]
}

freeze <- function(case) {
  message(case$data, ": ", case$outcome, " ~ ", case$terms)
  data <- read.csv(file.path(arguments[1], paste0(case$data, ".csv")))
  data$.w <- if (is.null(case$weights)) 1 else data[[case$weights]]
  if (case$weight_kind == "frequency") data <- transform(data[rep(seq_len(nrow(data)), data$.w), ], .w = 1)
  iv <- nzchar(case$endogenous)
  absorbed <- nzchar(case$absorb)
  left <- paste(sub("np.", "", case$outcome, fixed = TRUE), "~")
  terms <- plus(if (nzchar(case$r_terms)) case$r_terms else case$terms, case$controls)

  sections <- c(paste(left, terms), if (absorbed) case$absorb, if (iv) paste(case$endogenous, "~", case$instruments))
  partialled <- function(data) {
    feols(as.formula(paste(sections, collapse = " | ")), data, weights = ~.w, fixef.tol = 1e-11, fixef.iter = 1e5)
  }
  data <- data[obs(partialled(data)), ] # fixest drops the missing rows and the singletons
  within <- partialled(data)

  if (absorbed) {
    data$.D <- dummies(data, case$absorb)
    terms <- plus(terms, ".D") # last, because vcovJK mislabels the coefficients that follow a dummy it has emptied
  }
  written_out <- as.formula(paste(
    left, if (iv) paste(plus(case$endogenous, terms), "|", plus(case$instruments, terms)) else terms
  ))
  robust <- function(type, cluster = NULL) {
    data$.cluster <- cluster
    fitter <- if (iv) iv_robust else lm_robust
    if (is.null(cluster)) {
      return(fitter(written_out, data, weights = .w, se_type = type))
    }
    fitter(written_out, data, weights = .w, clusters = .cluster, se_type = type)
  }
  full <- if (iv) robust("classical") else lm(written_out, data, weights = .w)
  reported <- grep("^\\.D", names(coef(full)), invert = TRUE, value = TRUE)
  reported <- setdiff(reported, c(parts(case$controls), if (absorbed) "(Intercept)"))

  covariance <- function(request) {
    words <- strsplit(request, " ")[[1]]
    kind <- words[1]
    columns <- words[-1]
    clusters <- as.data.frame(lapply(columns, cells, data = data))
    result <- function(source, matrix, df) {
      rownames(matrix) <- colnames(matrix) <- sub("^fit_", "", rownames(matrix))
      list(source = source, df = df, matrix = unclass(matrix[reported, reported, drop = FALSE]))
    }
    if (kind %in% c("cr1", "nw", "dk")) {
      choice <- switch(kind,
        cr1 = vcov_cluster(cluster = as.formula(paste("~", plus(columns)))),
        dk = vcov_DK(time = columns[1], lag = case$lags),
        nw = vcov_NW(time = columns[1], unit = if (length(columns) > 1) columns[2], lag = case$lags)
      )
      matrix <- vcov(within, choice, attr = TRUE, vcov_fix = FALSE)
      return(result("fixest", matrix, attr(matrix, "df.t")))
    }
    if (kind == "cr2") {
      fit <- robust("CR2", clusters[[1]])
      return(result("estimatr", vcov(fit), unname(fit$df[reported])))
    }
    df <- if (length(columns)) min(sapply(clusters, nlevels)) - 1 else full$df.residual
    if (iv) {
      fit <- if (kind == "iid") full else robust(toupper(kind), if (length(columns)) clusters[[1]])
      return(result("estimatr", vcov(fit), df))
    }
    switch(kind,
      iid = result("lm", vcov(full), df),
      cr0 = result("sandwich", vcovCL(full, clusters, type = "HC0", cadjust = FALSE), df),
      cr3 = result("sandwich", vcovJK(full, clusters, center = "estimate"), df),
      result("sandwich", vcovHC(full, toupper(kind)), df)
    )
  }

  frozen <- list(
    terms = I(reported), coef = I(unname(coef(full)[reported])), nobs = nrow(data), df_resid = full$df.residual,
    rss = sum(data$.w * resid(within)^2), covariances = sapply(case$covariances, covariance, simplify = FALSE)
  )
  if (!iv) {
    frozen$r2 <- unname(r2(within, "r2"))
    if (absorbed) frozen$r2_within <- unname(r2(within, "wr2"))
    return(frozen)
  }
  first_stages <- unname(fitstat(within, ~ivf1))
  frozen$first_stage_f <- setNames(lapply(first_stages, function(test) test$stat), parts(case$endogenous))
  overidentified <- length(parts(case$instruments)) > length(parts(case$endogenous))
  if (overidentified) frozen$sargan <- fitstat(within, ~sargan)$sargan[c("stat", "p", "df")]
  frozen
}

cases <- fromJSON(file.path(arguments[1], "cases.json"))
packages <- c("base", "fixest", "sandwich", "estimatr")
versions <- sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(
  list(versions = versions, cases = lapply(cases, freeze)), arguments[2],
  auto_unbox = TRUE, digits = I(15), pretty = TRUE
)
