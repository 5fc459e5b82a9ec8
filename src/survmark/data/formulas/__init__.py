"""From a formula's text to a design matrix: tokens, terms, expressions, factors, design."""
