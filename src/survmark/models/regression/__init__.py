"""What every regression model shares: its encoding, fitter, fit and fitted form."""
