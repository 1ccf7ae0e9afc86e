# The R peers. measuring.in_r calls one function: Rscript peers.R TABLE.csv RESULT.json CALL
# Times leave out starting R, loading packages and reading the table.

seconds <- function(job, repeats = 1) {
  median(replicate(repeats, system.time(job())[["elapsed"]]))
}

# The time of a sweep, and the mean log density of the first rows in the later half of the sweeps.
sweeps <- function(data, components, count, probes) {
  y <- as.matrix(data)
  # Sparse weights, like those of a Dirichlet process with a concentration of 1.
  prior <- list(ncomp = components, a = rep(1 / components, components))
  chain <- function(count, keep) {
    bayesm::rnmixGibbs(list(y = y), prior, list(R = count, keep = keep, nprint = 0))$nmix
  }
  draws <- chain(count, 1)
  rows <- t(y[seq_len(probes), ])
  log_density <- function(r) {
    densities <- sapply(draws$compdraw[[r]], function(own) {
      prod(diag(own$rooti)) * exp(-colSums(crossprod(own$rooti, rows - c(own$mu))^2) / 2)
    })
    mean(log(densities %*% draws$probdraw[r, ]))
  }
  trace <- sapply(seq(count %/% 2 + 1, count), log_density)
  few <- count %/% 20  # one draw is kept, so that storing them is not timed
  list(trace = trace, seconds = seconds(function() chain(few, few), 3) / few)
}

with_amelia <- function(data, m, cores = 1) {
  factors <- names(Filter(is.factor, data))
  Amelia::amelia(
    data,
    m = m, p2s = 0, noms = if (length(factors)) factors,
    # Its manual advises a ridge prior where rows are few for the columns.
    empri = if (nrow(data) < 50 * ncol(model.matrix(~., data))) 0.01 * nrow(data),
    parallel = if (cores > 1) "multicore" else "no", ncpus = cores
  )$imputations
}

with_mice <- function(data, m, ...) {
  mice::complete(mice::mice(data, m = m, printFlag = FALSE, ...), "all")
}

completing <- function(data, peer, m, ...) {
  impute <- list(Amelia = with_amelia, mice = with_mice)[[peer]]
  impute(data.frame(a = c(NA, rnorm(50)), b = rnorm(51)), 1)
  seconds(function() impute(data, m, ...))
}

# The time of one iteration, as the difference between two short runs.
jomo_iteration <- function(data) {
  run <- function(count) {
    seconds(function() {
      jomo::jomo(
        data[setdiff(names(data), c("x", "cluster"))],
        X = cbind(1, data["x"]), clus = data["cluster"], nburn = count, nimp = 1, output = 0
      )
    })
  }
  loadNamespace("jomo")
  (run(12) - run(2)) / 10
}

pooled_regression <- function(imputed) {
  summary(mice::pool(with(imputed, lm(y1 ~ x1 + x2))))$estimate
}

shifts <- function(data, deltas, iterations) {
  at <- function(delta) {
    pooled_regression(mice::mice(
      data,
      m = 20, maxit = iterations, method = c("", "", "mnar.norm"),
      blots = list(y1 = list(ums = sprintf("%f", delta))), printFlag = FALSE
    ))
  }
  suppressMessages(library(mice))  # it finds its methods on the search path
  at(0)
  estimates <- NULL
  list(seconds = seconds(function() estimates <<- t(sapply(deltas, at))), estimates = estimates)
}

pooling <- function(data, m) {
  imputed <- mice::mice(data, m = m, maxit = 1, method = "norm", printFlag = FALSE)
  pooled_regression(imputed)
  seconds(function() pooled_regression(imputed), 3)
}

# Each peer's draws for each item's gaps, made on an asinh scale with no predictor dropped.
tuned <- function(data, items, m) {
  amounts <- names(Filter(is.numeric, data))
  units <- lapply(data[amounts], function(x) median(abs(x[x != 0]), na.rm = TRUE) / 5)
  for (name in amounts) data[[name]] <- asinh(data[[name]] / units[[name]])
  chained <- function(method) {
    with_mice(data, m, method = method, maxit = 10, eps = 0, remove.collinear = FALSE)
  }
  peers <- list(
    "mice pmm" = chained("pmm"), "mice cart" = chained("cart"), Amelia = with_amelia(data, m)
  )
  lapply(peers, function(tables) {
    sapply(items, simplify = FALSE, function(name) {
      gaps <- is.na(data[[name]])
      unname(lapply(tables, function(table) I(sinh(table[gaps, name]) * units[[name]])))
    })
  })
}

# Domain means under replicate weights, pooled over the tables whose y is in y_1, y_2, ...
replicated_means <- function(data, m) {
  suppressMessages(loadNamespace("survey"))
  tables <- lapply(seq_len(m), function(t) data.frame(y = data[[paste0("y_", t)]], domain = data$domain))
  replicates <- as.matrix(data[grep("^rep", names(data))])
  taken <- system.time({
    design <- survey::svrepdesign(
      data = mitools::imputationList(tables), weights = data$w, repweights = replicates,
      type = "Fay", rho = 0.5, mse = TRUE)
    each <- with(design, survey::svyby(~y, ~domain, FUN = survey::svymean))
    pooled <- suppressWarnings(mitools::MIcombine(each))
  })
  list(wall = taken[["elapsed"]], cpu = taken[["user.self"]] + taken[["sys.self"]],
       estimate = unname(coef(pooled)), std_error = unname(sqrt(diag(vcov(pooled)))))
}

given <- commandArgs(trailingOnly = TRUE)
call <- jsonlite::fromJSON(given[3])
table <- read.csv(given[1], na.strings = "", check.names = FALSE)
for (name in call$factors) table[[name]] <- factor(table[[name]])
set.seed(1)
result <- do.call(call$name, c(list(table), call$arguments))
jsonlite::write_json(result, given[2], auto_unbox = TRUE, digits = 10)
