# Writes fixtures/regression_models.json. Run from tests/reference.
# timereg breaks ties at random, so no event time is tied. Follow-up is cut at 2, which keeps
# enough subjects at risk for the time-varying effects.
library(timereg)
set.seed(4)
n <- 150
d <- data.frame(x = round(rnorm(n), 3), z = round(runif(n, 0, 3), 3),
                g = sample(c("a", "b", "c"), n, TRUE), w = round(runif(n, 0.3, 3), 2))
failure <- rexp(n, 0.3 * exp(0.7 * d$x + 0.4 * d$z + 0.5 * (d$g == "b")))
censoring <- pmin(rexp(n, 0.3), 2)
d$time <- round(pmin(failure, censoring), 7)
d$status <- as.numeric(failure < censoring)
d$gb <- as.numeric(d$g == "b")
d$gc <- as.numeric(d$g == "c")
horizon <- sort(d$time[d$status == 1])[60]
at <- function(cum) unname(cum[cum[, 1] == horizon, -1])
se <- function(variance) unname(sqrt(diag(variance)))

aft <- function(dist, weighted) {
  fit <- if (weighted) survreg(Surv(time, status) ~ x + z + g, d, w, dist = dist, robust = TRUE)
         else survreg(Surv(time, status) ~ x + z + g, d, dist = dist)
  order <- c(2:5, 1, 6)
  list(estimate = unname(c(coef(fit), log(fit$scale))[order]), se = se(vcov(fit))[order],
       loglik = fit$loglik[2],
       risk = unname(psurvreg(horizon, predict(fit, type = "lp")[1:5], fit$scale, dist)))
}
additive <- function(formula) {
  fit <- aalen(formula, d, n.sim = 0)
  list(estimate = c(fit$gamma), se = se(fit$var.gamma), robust_se = se(fit$robvar.gamma),
       cumulative = I(at(fit$cum)))
}
odds <- prop.odds(Event(time, status) ~ x + z + g, d, n.sim = 0, Nit = 100)
laws <- c(weibull = "weibull", lognormal = "lognormal", loglogistic = "loglogistic")
jsonlite::write_json(list(
  versions = paste("survival", packageVersion("survival"), "timereg", packageVersion("timereg")),
  data = as.list(d[1:6]), horizon = horizon,
  aft = lapply(laws, aft, FALSE), aft_weighted = lapply(laws, aft, TRUE),
  additive = additive(Surv(time, status) ~ const(x) + const(z) + const(gb) + const(gc)),
  additive_varying = additive(Surv(time, status) ~ const(x) + const(z) + gb + gc),
  odds = list(estimate = c(odds$gamma), se = se(odds$var.gamma), robust_se = se(odds$robvar.gamma),
              baseline = at(odds$cum))
), "fixtures/regression_models.json", digits = 12, auto_unbox = TRUE)
