"""Cox regression: strata, competing causes, time-varying effects and the search for terms."""
