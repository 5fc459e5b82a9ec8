# Median follow-up, and risks and numbers at risk by thirds of bilirubin, from R's survival.
# Rscript tests/reference/scripts/follow_up.R > tests/reference/fixtures/follow_up.json
library(survival)
third <- cut(pbc$bili, c(-Inf, quantile(pbc$bili, c(1, 2) / 3, type = 1), Inf))
followed <- survfit(Surv(time, status == 0) ~ 1, pbc)
death <- summary(survfit(Surv(time, factor(status, c(0, 2, 1))) ~ third, pbc), times = 1826)
ticks <- summary(survfit(Surv(time, status > 0) ~ third, pbc), times = 0:4 * 1000, extend = TRUE)
cat(jsonlite::toJSON(list(
  survival = format(packageVersion("survival")),
  median_follow_up = unname(quantile(followed, 0.5)$quantile),
  incidence_of_death = death$pstate[, 2],
  at_risk = matrix(ticks$n.risk, 3, byrow = TRUE)
), auto_unbox = TRUE, digits = NA, pretty = TRUE), "\n")
