"""Works out the findings beyond the estimates, from a `Setup`."""
