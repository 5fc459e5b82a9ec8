"""What analyses find, as plain frozen values and tables. It is all that `report` sees."""
