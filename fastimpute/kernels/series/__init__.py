"""The series models of `auto`: Gaussian processes, regressions and autoregression."""
