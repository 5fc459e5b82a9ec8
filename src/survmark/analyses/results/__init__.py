"""What the analyses return: frozen results that tabulate, print and plot."""
