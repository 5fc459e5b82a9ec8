"""Running blocks on the caller's executor, with the data sent to each worker once."""
