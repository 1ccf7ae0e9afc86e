# Writes tables_data.csv and tables_expected.json: what R's survey and mitools give for replicate
# weights, calibration, subpopulations and contrasts. Run from this directory: Rscript tables.R
suppressMessages({library(survey); library(mitools); library(jsonlite)})
set.seed(2)
d <- expand.grid(unit = 1:10, psu = 1:2, stratum = 1:7)
n <- nrow(d)
d$cluster <- 2 * d$stratum + d$psu
d$psus <- c(9, 30, 4, 12, 50, 7, 20)[d$stratum]
d$w <- round(runif(n, 5, 30), 2)
d$g <- sample(c("a", "b"), n, TRUE)
d$h <- sample(c("e", "n", "w"), n, TRUE)
d$x <- round(rlnorm(n, 1, 0.4), 3)
d$y <- round(10 + 2 * d$x + rnorm(16)[d$cluster] + (d$g == "b") + rnorm(n, 0, 3), 3)
d$event <- rbinom(n, 1, plogis(0.4 * d$x - 1.2))
for (t in 1:3) {  # three completed versions of y, x and h
  gap <- seq_len(n) %% 4 == 0
  d[[paste0("y", t)]] <- ifelse(gap, round(d$y + rnorm(n, 0, 3), 3), d$y)
  d[[paste0("x", t)]] <- ifelse(rev(gap), round(d$x * rlnorm(n, 0, 0.2), 3), d$x)
  d[[paste0("h", t)]] <- ifelse(gap, sample(d$h), d$h)
}
staged <- function(d, ...) svydesign(~cluster, strata = ~stratum, weights = ~w, data = d, ...)
made <- function(design, ...) weights(as.svrepdesign(design, ...), "analysis")
signs <- hadamard(15) * 2 - 1
replicates <- list(
  jk1 = made(svydesign(~cluster, weights = ~w, data = d), "JK1"),
  jkn = made(staged(d), "JKn"), brr = made(staged(d), "BRR"),
  fay = made(staged(d), "Fay", fay.rho = 0.3),
  sdr = round(d$w * (1 + 2^-1.5 * (signs[1:n %% 15 + 2, ] - signs[(1:n + 1) %% 15 + 2, ]))),
  bootstrap = made(staged(d), "subbootstrap", replicates = 20))
for (kind in names(replicates)) {
  replicates[[kind]] <- round(unname(replicates[[kind]]), 6)
  d[paste0(kind, "_", seq_len(ncol(replicates[[kind]])))] <- replicates[[kind]]
}
write.csv(d, "tables_data.csv", row.names = FALSE, quote = FALSE)

given <- function(d, kind, type, mse = TRUE, ...) suppressWarnings(
  svrepdesign(data = d, weights = ~w, repweights = replicates[[kind]], type = type, mse = mse, ...))
margins <- c(2500, 1300, 900, 800, 7400)
calibrated <- function(design, ...) calibrate(design, ~ g + h + x, margins, ...)
exactly <- function(design, ...) calibrated(design, epsilon = 1e-13, maxit = 500, ...)
cells <- data.frame(expand.grid(g = c("a", "b"), h = c("e", "n", "w")), Freq = c(400, 400, 420, 480, 380, 420))
designs <- list(
  stages = function(d) staged(d),
  jk1 = function(d) given(d, "jk1", "JK1", scale = 13 / 14),
  jkn = function(d) given(d, "jkn", "JKn", scale = 1, rscales = rep(0.5, 14)),
  brr = function(d) given(d, "brr", "BRR"),
  fay = function(d) given(d, "fay", "Fay", rho = 0.3),
  sdr = function(d) given(d, "sdr", "successive-difference"),
  bootstrap = function(d) given(d, "bootstrap", "bootstrap", mse = FALSE),
  overridden = function(d) given(d, "sdr", "other", FALSE, scale = 0.3, rscales = (1:16) / 8),
  `made jkn` = function(d) as.svrepdesign(staged(d, fpc = ~psus), "JKn", mse = TRUE),
  linear = function(d) calibrated(staged(d, fpc = ~psus)),
  raking = function(d) exactly(staged(d), calfun = "raking"),
  logit = function(d) exactly(staged(d), calfun = "logit", bounds = c(0.5, 1.6)),
  truncated = function(d) exactly(staged(d), bounds = c(0.82, 1.4)),
  poststratified = function(d) postStratify(staged(d), ~ g + h, cells),
  `fay linear` = function(d) calibrated(designs$fay(d), compress = FALSE),
  `jkn raking` = function(d) exactly(designs$jkn(d), calfun = "raking", compress = FALSE),
  `sdr logit` = function(d) exactly(designs$sdr(d), calfun = "logit", bounds = c(0.2, 3), compress = FALSE))

replicated <- function(s) inherits(s, "svyrep.design")
tight <- glm.control(1e-14, 100)
# The second fit starts at the solution, so that the sandwich uses the final working weights.
model <- function(formula, s, family) {
  names(s$variables)[names(s$variables) == "g"] <- "group"  # svyglm has a g of its own
  fit <- function(...) suppressWarnings(do.call(svyglm, list(formula, s, family = family, control = tight, ...)))
  if (replicated(s)) fit() else fit(start = coef(fit()))
}
# A smooth function of totals: by the delta method, or worked out again in each replicate.
of_totals <- function(s, formula, expression) {
  if (!replicated(s)) return(svycontrast(svytotal(formula, s), expression))
  x <- model.frame(formula, s$variables)
  withReplicates(s, function(w, data) eval(expression, as.list(colSums(x * w))))
}
estimands <- list(
  mean = function(s) svymean(~y, s),
  `total by` = function(s) svyby(~y, ~g, s, svytotal),
  ratio = function(s) svyratio(~y, ~x, s),
  proportion = function(s) svymean(~ factor(event), s),
  `share by band where` = function(s) svyby(~ I(1 * (y >= 16)), ~ I(x >= 2.8), subset(s, h != "e"), svymean),
  quantile = function(s) svyquantile(~y, s, 0.5, qrule = "math", df = degrees),
  linear = function(s) model(y ~ x + group, s, gaussian()),
  `logistic where` = function(s) model(event ~ x + group, subset(s, y > 11), quasibinomial()),
  difference = function(s) of_totals(s, ~ ya + a + yb + b, quote(ya / a - yb / b)),
  `log ratio` = function(s) of_totals(s, ~ ya + a + yb + b, quote(log(ya / a / (yb / b)))),
  correlation = function(s) of_totals(s, ~ one + x + y + xy + xx + yy,
    quote((one * xy - x * y) / sqrt((one * xx - x^2) * (one * yy - y^2)))),
  margins = function(s) if (replicated(s)) withReplicates(s, function(w, data) {
    data$w <- w
    fit <- suppressWarnings(glm(event ~ x * g, quasibinomial(), data, w, control = tight))
    sapply(c("a", "b"), function(level) weighted.mean(predict(fit, transform(data, g = level), type = "response"), w))
  }))
products <- function(d) transform(d, one = 1, a = 1 * (g == "a"), b = 1 * (g == "b"),
  ya = y * (g == "a"), yb = y * (g == "b"), xy = x * y, xx = x^2, yy = y^2)
version <- function(t) products(transform(d, y = d[[paste0("y", t)]], x = d[[paste0("x", t)]], h = d[[paste0("h", t)]]))

single <- pooled <- list()
for (name in names(designs)) {
  s <- designs[[name]](products(d))
  # survey counts the degrees of freedom again after linear calibration, which raises the rank.
  degrees <- if (name == "fay linear") degf(designs$fay(d)) else degf(s)
  for (label in names(estimands)) if (!is.null(result <- estimands[[label]](s)))
    single[[paste0(name, ", ", label)]] <- list(estimate = unname(c(coef(result))), std_error = unname(c(unlist(SE(result)))), df = degrees)
  versions <- lapply(1:3, function(t) designs[[name]](version(t)))
  for (label in c("mean", "ratio", "linear", "difference")) {
    results <- lapply(versions, estimands[[label]])
    combined <- MIcombine(lapply(results, function(r) c(coef(r))), lapply(results, function(r) unname(as.matrix(vcov(r)))))
    pooled[[paste0(name, ", ", label)]] <- list(estimate = unname(coef(combined)), std_error = unname(sqrt(diag(vcov(combined)))), df = unname(combined$df))
  }
}
by_g <- svyby(~y, ~g, staged(d), svymean, deff = "replace")
deff <- list(mean = by_g$DEff.y, total = unname(deff(svytotal(~y, designs$fay(d), deff = "replace"))), cv = unname(cv(by_g)))
lines <- function(cases) paste0("{\n", paste0('"', names(cases), '": ', sapply(cases, toJSON, digits = I(13)), collapse = ",\n"), "\n}")
writeLines(paste0('{"single": ', lines(single), ',\n"pooled": ', lines(pooled), ',\n"deff": ', lines(deff), "}"), "tables_expected.json")
