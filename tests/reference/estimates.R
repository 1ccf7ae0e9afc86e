# Reference values for shares, strata of weight 0, respondents alone and logical predictors.
# Run from this directory: Rscript estimates.R
suppressMessages({library(survey); library(jsonlite)})
data <- read.csv("survey_data.csv", na.strings = "", stringsAsFactors = TRUE)
data$female <- data$sex == "f"
data$rare <- as.numeric(data$y > quantile(data$y, 0.95))
with_error <- function(fit) list(estimate = as.numeric(coef(fit)), std_error = as.numeric(SE(fit)))

designs <- list(
  weights = svydesign(~1, weights = ~w, data = data),
  strata = svydesign(~1, strata = ~stratum, fpc = ~rows, data = data),
  clusters = svydesign(~psu, strata = ~stratum, weights = ~w, data = data, nest = TRUE)
)
beta <- function(design, level) as.numeric(confint(svyciprop(~rare, design, method = "beta", level = level)))
shares <- lapply(designs, function(design) list(
  all = beta(design, 0.95), at_90 = beta(design, 0.9), women = beta(subset(design, female), 0.95)
))

options(survey.lonely.psu = "average")
weightless <- lapply(c(other = 2, lone = 5), function(stratum) {
  data$w[data$lone == stratum] <- 0
  design <- svydesign(~psu, strata = ~lone, weights = ~w, data = data, nest = TRUE)
  list(total = with_error(svytotal(~y, design)), by = with_error(svyby(~y, ~sex, design, svymean)))
})

answered <- svydesign(~1, strata = ~stratum, fpc = ~rows, data = subset(data, !is.na(gappy)))
respondents <- list(
  total = with_error(svytotal(~gappy, answered)), mean = with_error(svymean(~gappy, answered)),
  total_by = with_error(svyby(~gappy, ~sex, answered, svytotal)),
  mean_by = with_error(svyby(~gappy, ~sex, answered, svymean)),
  ratio = with_error(svyratio(~gappy, ~x, answered)), model = with_error(svyglm(gappy ~ x, answered))
)

formulas <- c(
  "y ~ I(count > 1 & female)", "y ~ x * female", "y ~ 0 + female", "y ~ x:female",
  "y ~ female + female:x", "y ~ x:I(count > 1 | female)", "y ~ 0 + I(count > 1) + x"
)
logical <- sapply(formulas, function(f) unname(coef(lm(as.formula(f), data))), simplify = FALSE)

results <- list(shares = shares, weightless = weightless, respondents = respondents, logical = logical)
writeLines(toJSON(results, digits = I(11), pretty = TRUE), "estimates_expected.json")
