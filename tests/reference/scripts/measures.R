# Reference values for the measures. From the repository's root: Rscript tests/reference/scripts/measures.R
suppressMessages({library(survival); library(riskRegression); library(prodlim); library(jsonlite)})
set.seed(2027)
n <- 400
x <- round(rnorm(n), 4); z <- round(rnorm(n), 4)
event <- rexp(n, 0.25 * exp(0.8 * x + 0.4 * z)); rival <- rexp(n, 0.12 * exp(-0.3 * x))
censor <- rexp(n, 0.15 * exp(0.4 * z))
d <- data.frame(x, z, smooth = round(pmin(event, rival, censor), 6), w = round(runif(n, 0.5, 3), 2),
                cause = ifelse(censor < pmin(event, rival), 0, ifelse(event < rival, 1, 2)))
d$tied <- ceiling(d$smooth * 4) / 4
d$any <- as.integer(d$cause > 0)
d$old <- round(plogis(-0.6 + 0.5 * z), 2)
d$new <- round(plogis(-0.6 + 0.9 * x + 0.4 * z), 4)
write.csv(d, "tests/reference/fixtures/measures.csv", row.names = FALSE)

horizons <- c(1.1, 2.6)
scored <- function(time, status, censoring) {
  d$time <- d[[time]]; d$status <- d[[status]]
  risks <- lapply(list(old = d$old, new = d$new), function(r) cbind(r, r))
  s <- Score(risks, as.formula(paste("Hist(time, status) ~", censoring)), data = d, times = horizons,
             cause = 1, metrics = c("auc", "brier"), summary = "ipa", conservative = FALSE,
             cens.model = if (censoring == "1") "km" else "cox")
  brier <- s$Brier$score[model != "Null model"]
  list(time = time, event = status, censoring = censoring,
       auc = s$AUC$score[, .(estimate = AUC, se)], brier = brier[, .(estimate = Brier, se)],
       ipa = brier[, .(estimate = IPA)], delta_auc = s$AUC$contrasts[, .(estimate = delta.AUC, se)],
       delta_brier = s$Brier$contrasts[reference == "old", .(estimate = delta.Brier, se)])
}
cases <- expand.grid(time = c("smooth", "tied"), status = c("any", "cause"), censoring = c("1", "z"),
                     stringsAsFactors = FALSE)
# With tied times, Score's Cox model of censoring keeps the events of a time at risk; ours does not.
cases <- subset(cases, time == "smooth" | censoring == "1")

concordant <- function(time, timewt, ymax, weighted) {
  fit <- concordancefit(Surv(d[[time]], d$any), cbind(d$old, d$new), reverse = TRUE, timewt = timewt,
                        ymax = if (ymax > 0) ymax, weights = if (weighted) d$w else rep(1, n))
  list(time = time, method = if (timewt == "n") "harrell" else "uno", horizon = ymax,
       weighted = weighted, estimate = unname(fit$concordance), se = sqrt(diag(fit$var)),
       delta_se = sqrt(drop(c(-1, 1) %*% fit$var %*% c(-1, 1))))
}
pairs <- expand.grid(time = c("smooth", "tied"), timewt = c("n", "n/G2"), ymax = c(0, 2.5),
                     weighted = c(FALSE, TRUE), stringsAsFactors = FALSE)

# Calibration under competing risks: Fine-Gray on the complementary log-log of the risk.
cll <- log(-log(1 - d$new)); early <- d$smooth <= 2.6
basis <- Hmisc::rcspline.eval(cll, nk = 3, inclx = TRUE)
crr_on <- function(terms) cmprsk::crr(d$smooth, ifelse(early, d$cause, 0), terms, gtol = 1e-10)
curve <- predict(crr_on(basis), basis)
gap <- abs(curve[nrow(curve), -1] - d$new)
observed <- summary(survfit(Surv(smooth, factor(cause)) ~ 1, d), times = 2.6)$pstate[, 2]

write_json(list(
  source = paste("riskRegression", packageVersion("riskRegression"), "survival", packageVersion("survival"),
                 "cmprsk", packageVersion("cmprsk")),
  horizons = horizons,
  score = unname(do.call(Map, c(list(scored), cases))),
  concordance = unname(do.call(Map, c(list(concordant), pairs))),
  competing_calibration = list(oe_ratio = observed / mean(d$new), calibration_slope = unname(crr_on(cll)$coef),
                               ici = mean(gap), e50 = median(gap), e90 = unname(quantile(gap, 0.9)))
), "tests/reference/fixtures/measures.json", digits = 10, auto_unbox = TRUE, dataframe = "columns")
