"""The methods of the docs, slowly and plainly, for `test_pairs`.

A resample is repeated rows, and a risk set is a row of a matrix. No two subjects share a time.
"""
