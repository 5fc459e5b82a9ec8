# The R side of one row: Rscript peer.R ROW DATA N_COLUMNS. Prints the seconds and the answer as JSON.
suppressMessages({library(survival); library(survivalROC); library(riskRegression); library(prodlim)})
arguments <- commandArgs(trailingOnly = TRUE)
values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), ncol = as.integer(arguments[3]))
time <- values[, 1]; event <- values[, 2]; x <- values[, -(1:2), drop = FALSE]

cox <- function(x, time, event) {
  coxph.fit(x, Surv(time, event), NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE)
}
nne <- function(marker, time, event, horizon) {
  survivalROC.C(time, event, marker, horizon, span = 0.25 * length(time)^-0.2)$AUC
}
# The AUC of each set of columns (one column alone is a marker), and its bootstrap standard error.
resampled <- function(x, time, event, sets, horizon, n_resamples, fit_single) {
  aucs <- function(rows) vapply(sets, function(columns) {
    terms <- x[rows, columns, drop = FALSE]
    fit <- length(columns) > 1 || fit_single
    nne(if (fit) cox(terms, time[rows], event[rows])$linear.predictors else terms, time[rows], event[rows], horizon)
  }, 0)
  n <- length(time)
  c(aucs(seq_len(n)), apply(replicate(n_resamples, aucs(sample(n, replace = TRUE))), 1, sd))
}
rows <- list(
  A = function() resampled(x, time, event, list(1, 2:3, 1:3), 1, 1000, FALSE),
  # Data sets of 300 rows, one after another, with the columns z, x and the optimal term.
  B = function() as.vector(sapply(split(seq_along(time), (seq_along(time) - 1) %/% 300), function(at) {
    resampled(x[at, ], time[at], event[at], list(1, 1:2, 1:3), 0.25, 200, FALSE)[1:3]
  })),
  C = function() nne(x[, 1], time, event, 1),
  D = function() {
    scored <- Score(list(a = x[, 1], b = x[, 2]), Hist(time, event) ~ 1, data.frame(time, event),
                    times = 1:5, metrics = "auc", null.model = FALSE)$AUC
    c(scored$score$AUC, scored$contrasts$delta.AUC, scored$score$se, scored$contrasts$se)
  },
  G = function() unname(cox(x, time, event)$coefficients),
  H = function() {
    fit <- concordancefit(Surv(time, event), x[, 1], reverse = TRUE, timefix = FALSE)
    c(fit$concordance, sqrt(fit$var))
  },
  # Three clinical terms, and bilirubin. The answer is the apparent AUCs and the likelihood ratio.
  J = function() {
    d <- data.frame(time, event, x)
    formulas <- list(old = Surv(time, event) ~ X1 + X2 + X3, new = Surv(time, event) ~ X1 + X2 + X3 + X4)
    for (formula in formulas) capture.output({
      fit <- rms::cph(formula, d, x = TRUE, y = TRUE, surv = TRUE, time.inc = 1826)
      rms::validate(fit, B = 100)
      rms::calibrate(fit, u = 1826, B = 100)
    })
    fits <- lapply(formulas, function(formula) do.call("coxph", list(formula, data = d, x = TRUE)))
    score <- function(...) Score(fits, Hist(time, event) ~ 1, d, times = 1826, null.model = FALSE, ...)
    score(split.method = "bootcv", B = 100, progress.bar = NULL)
    c(score(metrics = "auc", se.fit = FALSE)$AUC$score$AUC, 2 * (fits$new$loglik[2] - fits$old$loglik[2]))
  },
  K = function() rowMeans(replicate(100, {
    d <- data.frame(time, event, x)[sample(length(time), replace = TRUE), ]
    d$hazard <- mice::nelsonaalen(d, time, event)
    imputed <- mice::mice(d[-1], m = 2, printFlag = FALSE)
    rowMeans(sapply(1:2, function(j) {
      design <- as.matrix(mice::complete(imputed, j)[2:7])
      coef(coxph(Surv(d$time, d$event) ~ design))
    }))
  })),
  # A row for each visit, with id, day and three terms. The first of the ten samples is the cohort.
  N = function() sapply(1:10, function(r) {
    visits <- data.frame(time, event, id = x[, 1], day = x[, 2], a = x[, 3], b = x[, 4], c = x[, 5])
    drawn <- if (r == 1) unique(visits$id) else sample(unique(visits$id), replace = TRUE)
    sapply(365 * 0:5, function(s) {
      d <- visits[visits$day <= s & visits$time > s, ]
      d <- d[!duplicated(d$id, fromLast = TRUE), ]
      d <- transform(d[na.omit(match(drawn, d$id)), ], time = time - s)
      fit <- coxph(Surv(pmin(time, 1095), event * (time <= 1095)) ~ a + b + c, d, x = TRUE)
      risk <- 1 - exp(-max(basehaz(fit)$hazard) * exp(fit$linear.predictors))
      Score(list(matrix(risk)), Hist(time, event) ~ 1, d, times = 1095, se.fit = FALSE,
            null.model = FALSE)$AUC$score$AUC
    })
  })[, 1],
  O = function() {
    age <- x[, ncol(x)]
    agreg.fit(x[, -ncol(x)], Surv(age, age + time, event), NULL, NULL, NULL, coxph.control(), NULL, "efron",
              NULL, resid = FALSE)$coefficients
  }
)
if (arguments[1] == "J") invisible(loadNamespace("rms"))  # not timed
set.seed(1)
times <- c()
while (length(times) < 5 && sum(times) < 8) {
  times <- c(times, system.time(answer <- rows[[arguments[1]]]())[["elapsed"]])
}
cat(jsonlite::toJSON(list(seconds = min(times), answer = I(unname(answer))), digits = 12, auto_unbox = TRUE))
