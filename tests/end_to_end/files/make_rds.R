# Writes classes.rds, a data frame with a column of each awkward class. Needs haven and bit64.
d <- data.frame(id = 1:3, x = c(1, 2, 3), x = c(4, 5, 6), check.names = FALSE)
columns <- list(
  days = as.difftime(c(30, NA, 1.5), units = "days"),
  weeks = as.difftime(c(1, 2, 3), units = "weeks"),
  hb = haven::labelled_spss(c(120, 999, -2), c(unknown = 999), na_values = 999,
                            na_range = c(-9, -1), label = "Haemoglobin"),
  small = bit64::as.integer64(c(365, NA, -1)),
  long = bit64::as.integer64(c("9007199254740993", NA, "1")),
  berlin = as.POSIXct(c("2020-07-01 00:00", NA, "9999-12-31 00:00"), tz = "Europe/Berlin"),
  until = as.Date(c("2020-01-31", NA, "9999-12-31")),
  scaled = scale(c(1, 2, 3)),
  y = survival::Surv(c(5, 6, 7), c(1, 0, 1)),
  stage = addNA(factor(c("II", NA, "I"), ordered = TRUE)),
  sex = haven::labelled(c("f", "m", NA), c(Female = "f", Male = "m")),
  grade = factor(c("G1", "[Not Available]", "G2")),
  visits = list(1:2, 3, NULL)
)
saveRDS(structure(c(d, columns), class = "data.frame", row.names = 1:3), "classes.rds")
