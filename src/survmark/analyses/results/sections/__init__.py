"""The parts of a summary or a page that need the subjects or the fits, and not only a table."""
