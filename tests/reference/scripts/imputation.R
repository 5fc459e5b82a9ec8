# Writes ../fixtures/imputation.json: five imputations of pbc by mice, and what they pool to.
suppressMessages({library(survival); library(jsonlite); library(mice); library(riskRegression)})
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 100)
P <- with(survival::pbc, data.frame(time, event = as.integer(status > 0), age, edema, albumin,
  lbili = log2(bili), lcopper = log2(copper), lchol = log2(chol)))
km <- survfit(Surv(time, event) ~ 1, P)
P$H <- km$cumhaz[match(P$time, km$time)]
m <- 5; k <- 2; gappy <- c(lcopper = "lcopper", lchol = "lchol")
imp <- mice(P[-1], m = m, maxit = 10, method = "norm", seed = 1, printFlag = FALSE)
sets <- lapply(1:m, function(j) {
  d <- cbind(time = P$time, complete(imp, j))
  for (v in gappy) d[[v]] <- ifelse(is.na(P[[v]]), round(d[[v]], 4), P[[v]])
  d
})
f1 <- lapply(sets, function(d) coxph(Surv(time, event) ~ age + edema + albumin + lbili + lcopper + lchol, d, control = tight, model = TRUE))
f0 <- lapply(sets, function(d) coxph(Surv(time, event) ~ age + edema + albumin + lbili, d, control = tight, model = TRUE))
test <- function(x) setNames(as.list(as.vector(x)), c("F", "df1", "df2", "p", "r"))

# D4 by the formula of Chan and Meng, with the stack stratified by imputation.
stack <- do.call(rbind, Map(cbind, sets, j = 1:m))
stacked <- function(f) coxph(update(formula(f), . ~ . + strata(j)), stack, control = tight)$loglik[2]
d_mean <- mean(mapply(function(a, b) 2 * (a$loglik[2] - b$loglik[2]), f1, f0))
d_stack <- 2 * (stacked(f1[[1]]) - stacked(f0[[1]])) / m
r <- max(0, (m + 1) / (k * (m - 1)) * (d_mean - d_stack))
df <- k * (m - 1) * (1 + 1 / r)^2
D4 <- d_stack / (k * (1 + r))

risks <- sapply(1:m, function(j) {
  base <- basehaz(f1[[j]], centered = FALSE)
  score <- as.matrix(sets[[j]][names(coef(f1[[j]]))]) %*% coef(f1[[j]])
  1 - exp(-base$hazard[findInterval(1826, base$time)] * exp(drop(score)))
})
auc <- apply(risks, 2, function(risk) Score(list(m = matrix(risk)), Hist(time, event) ~ 1, P,
  times = 1826, cause = 1, null.model = FALSE, cens.model = "km", verbose = 0, progress.bar = NULL)$AUC$score$AUC)

write_json(list(
  versions = sapply(c("survival", "mice", "mitml", "riskRegression"), function(p) as.character(packageVersion(p)), simplify = FALSE),
  missing = list(
    about = "pbc, 418 rows; event = status > 0; lbili, lcopper, lchol = log2; Efron. Full: age+edema+albumin+lbili+lcopper+lchol; reduced drops the last two. Imputations are inputs: put values[j] in rows.",
    imputations = lapply(gappy, function(v) list(rows = which(is.na(P[[v]])), values = t(sapply(sets, function(d) d[[v]][is.na(P[[v]])])))),
    rubin_mice = with(pool(as.mira(f1))$pooled, list(term = as.character(term), estimate = estimate, within = ubar, between = b, total = t, dfcom = dfcom[1], df = df, fmi = fmi)),
    D1_mitml_large_sample = test(mitml::testModels(f1, f0, method = "D1")$test),
    D4_by_formula_stack_stratified_by_imputation = c(test(c(D4, k, df, pf(D4, k, df, lower.tail = FALSE), r)), lr_stacked_over_m = d_stack),
    auc_1826 = plogis(mean(qlogis(auc))),
    risk_1826_mean_over_models_rows_1_to_3 = unname(rowMeans(risks)[1:3])
  )
), "../fixtures/imputation.json", digits = I(10), auto_unbox = TRUE)
