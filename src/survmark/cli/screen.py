"""`survmark screen`."""


def screen() -> None:
    """Rank many candidate markers."""
