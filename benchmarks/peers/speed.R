# Seconds for depmixS4's point estimate of the speed model, from ten starts.
suppressMessages(library(depmixS4))
data(speed)
set.seed(1)
model <- depmix(list(rt ~ 1, corr ~ 1), data = speed, transition = ~Pacc, nstates = 2,
                family = list(gaussian(), multinomial("identity")), ntimes = c(168, 134, 137))
invisible(capture.output(
  seconds <- system.time(for (start in 1:10) fit(model, verbose = FALSE))[["elapsed"]]
))
cat(seconds, "\n")
