# Run from the repository root: Rscript tests/reference/scripts/formulas.R
pbc <- survival::pbc
data <- with(pbc[1:24, ], data.frame(
  age = round(age, 1), bili, sex = as.character(sex), stage = c("low", "low", "mid", "top")[stage]
))
formulas <- c(
  "age + log2(bili) + sqrt(bili) + sex", "sex * stage", "age * stage", "age:stage",
  "sex + sex:stage", "age:sex + age:stage", "(age + sex + stage)^2", "age * sex * stage",
  "(age + bili + sex)^2 - age:sex", "scale(log(bili)) + I(age^2) + pmax(bili, 1.4)",
  "cut(age, c(-Inf, 45, 56.4, Inf))", "cut(age, c(-Inf, 45, 56.4, Inf), right=FALSE)",
  "I(age > 50 & bili < 2 | bili > 10) + I(-bili^2 / 3)"
)
matrices <- sapply(formulas, function(text) {
  unname(t(model.matrix(as.formula(paste("~", text)), data)[, -1]))
}, simplify = FALSE)
splines <- lapply(list(c(418, 3), c(418, 4), c(418, 5), c(418, 7), c(60, 3), c(60, 4)), function(case) {
  basis <- Hmisc::rcspline.eval(pbc$age[1:case[1]], nk = case[2], inclx = TRUE)
  list(n = case[1], knots = attr(basis, "knots"), first_rows = unname(t(basis[1:8, ])))
})
jsonlite::write_json(list(data = as.list(data), matrices = matrices, splines = splines),
                     "tests/reference/fixtures/formulas.json", digits = 12, auto_unbox = TRUE)
