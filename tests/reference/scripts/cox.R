# Writes tests/reference/fixtures/cox.json. Run from the root of the repository.
suppressMessages({
  library(survival); library(riskRegression); library(prodlim); library(cmprsk); library(jsonlite)
})
set.seed(11)
n <- 240
d <- data.frame(
  x = round(rnorm(n), 2), z = round(rexp(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
  site = sample(c("p", "q"), n, TRUE), w = round(runif(n, 0.5, 3), 1)
)
latent <- cbind(
  runif(n, 0.5, 8), rexp(n, 0.2 * exp(0.6 * d$x + 0.4 * (d$g == "b"))),
  rexp(n, 0.1 * exp(0.3 * d$z - 0.3 * d$x)), rexp(n, 0.06)
)
d$exact <- round(apply(latent, 1, min), 6)
d$tied <- ceiling(d$exact * 8) / 8
d$which <- apply(latent, 1, which.min) - 1
d$either <- pmin(d$which, 2)
d$first <- as.integer(d$which == 1)
horizons <- c(0.5, 1.5, 3)
shown <- 1:12  # the rows whose risks and residuals are kept
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
model <- function(left, right, strata) {
  as.formula(paste(left, "~", right, if (strata) "+ strata(site)"), env = globalenv())
}
coefficients_of <- function(fit) list(estimate = unname(coef(fit)), se = unname(sqrt(diag(fit$var))))
cases <- function(...) {
  grid <- expand.grid(..., stringsAsFactors = FALSE)
  split(grid, seq_len(nrow(grid))) |> unname() |> lapply(as.list)
}

plain <- lapply(cases(ties = c("efron", "breslow"), strata = c(FALSE, TRUE), weighted = c(FALSE, TRUE)), \(case) {
  d$weight <- if (case$weighted) d$w / mean(d$w) else rep(1, n)
  fit_of <- function(right) coxph(
    model("Surv(tied, first)", right, case$strata), d, weights = weight, ties = case$ties,
    robust = case$weighted, control = tight, model = TRUE, x = TRUE
  )
  fit <- fit_of("x + z + g")
  # Schoenfeld residuals come by stratum and time; put them in the order of the rows.
  events <- if (case$strata) order(d$site, d$tied) else order(d$tied)
  events <- events[d$first[events] == 1]
  by_row <- function(values) unname(values[order(events), ][shown, ])
  naive <- fit
  if (case$weighted) naive$var <- fit$naive.var
  added <- coef(fit)[3:4]
  c(case, coefficients_of(fit), list(
    risk = t(sapply(shown, \(i) 1 - summary(survfit(fit, d[i, ], se.fit = FALSE), times = horizons)$surv)),
    wald = drop(added %*% solve(fit$var[3:4, 3:4], added)),
    likelihood_ratio = 2 * (fit$loglik[2] - fit_of("x + z")$loglik[2]),
    martingale = unname(resid(fit, "martingale")[shown]),
    deviance = unname(resid(fit, "deviance")[shown]),
    score = unname(resid(fit, "score")[shown, ]),
    dfbeta = unname(resid(fit, "dfbeta")[shown, ]),
    schoenfeld = by_row(resid(fit, "schoenfeld")),
    scaled_schoenfeld = by_row(resid(fit, "scaledsch")),
    zph = sapply(c("km", "rank", "identity", "log"), \(transform) {
      unname(cox.zph(fit, transform)$table[, "chisq"])
    }, simplify = FALSE)
  ))
})

competing <- lapply(cases(time = c("exact", "tied"), strata = c(FALSE, TRUE), event = c("either", "which")), \(case) {
  formula <- model(sprintf("Hist(%s, %s)", case$time, case$event), "x + z + g", case$strata)
  fit <- do.call(CSC, list(formula, quote(d)))
  c(case, list(
    estimate = unname(unlist(lapply(fit$models, coef))),
    risk = predictRisk(fit, d[shown, ], horizons, cause = 1)
  ))
})

fine_gray <- lapply(cases(time = c("exact", "tied")), \(case) {
  x <- model.matrix(~ x + z + g, d)[, -1]
  fit <- crr(d[[case$time]], d$either, x, gtol = 1e-12, maxiter = 50)
  curves <- predict(fit, x[shown, ])
  c(case, list(
    estimate = unname(fit$coef), se = sqrt(diag(fit$var)),
    risk = t(curves[findInterval(horizons, curves[, 1]), -1])
  ))
})

penalised <- coxph(Surv(tied, first) ~ ridge(x, z, theta = 20), d, control = tight)

varying <- lapply(cases(shape = c("linear", "log", "sqrt", "intervals", "mixed"), full = c(FALSE, TRUE)), \(case) {
  # `full` has ties, strata and weights. The data are split at every event time.
  d$time <- if (case$full) d$tied else d$exact
  d$weight <- if (case$full) d$w / mean(d$w) else rep(1, n)
  d$id <- seq_len(n)
  times <- sort(unique(d$time[d$first == 1]))
  columns_at <- function(rows, t) with(rows, switch(case$shape,
    linear = cbind(x, z, x * t), log = cbind(x, z, x * log(t)), sqrt = cbind(x, z, x * sqrt(t)),
    intervals = cbind(x * (t <= 1), z, x * (t > 1 & t <= 2), x * (t > 2)),
    mixed = cbind(x, z, x * log(t), z * t)
  ))
  long <- survSplit(Surv(time, first) ~ ., d, cut = times)
  long$columns <- columns_at(long, long$time)
  fit <- coxph(
    model("Surv(tstart, time, first)", "columns", case$full), long, weights = weight, cluster = id,
    control = tight, model = TRUE
  )
  if (!case$full) fit$var <- fit$naive.var
  base <- suppressWarnings(basehaz(fit, centered = FALSE))
  risk <- t(sapply(shown, \(i) {
    own <- if (case$full) base[grepl(paste0(d$site[i], "$"), base$strata), ] else base
    steps <- diff(c(0, own$hazard)) * exp(columns_at(d[rep(i, nrow(own)), ], own$time) %*% coef(fit))
    1 - exp(-cumsum(steps)[findInterval(horizons, own$time)])
  }))
  c(case, coefficients_of(fit), list(risk = risk))
})
with_tt <- coxph(Surv(exact, first) ~ x + z + tt(x), d, tt = \(x, t, ...) x * log(t), control = tight)

martingale <- resid(coxph(Surv(tied, first) ~ x + z + g, d, control = tight))
grid <- seq(min(d$z), max(d$z), length.out = 9)
spline <- smooth.spline(d$z, martingale, df = 4, all.knots = TRUE, control.spar = list(tol = 1e-8))

write_json(list(
  source = sprintf(
    "survival %s, riskRegression %s, cmprsk %s", packageVersion("survival"),
    packageVersion("riskRegression"), packageVersion("cmprsk")
  ),
  data = as.list(d), horizons = horizons, plain = plain, competing = competing,
  fine_gray = fine_gray, ridge = coefficients_of(penalised), varying = varying,
  tt = coefficients_of(with_tt), spline = list(at = grid, smooth = predict(spline, grid)$y)
), "tests/reference/fixtures/cox.json", digits = I(9), auto_unbox = TRUE)
