"""`survmark predict`."""

import sys
from pathlib import Path

import survmark
from survmark.cli.fit import check_output
from survmark.cli.options import Data, Horizons, Reading, split


def predict(
    saved_model: Path,
    data: Data,
    /,
    *,
    horizon: Horizons,
    out: Path | None = None,
    reading: Reading = Reading(),
) -> None:
    """Add a saved model's score and risks to each row of a table.

    Args:
        saved_model: A file from `survmark fit`.
        out: The CSV file to write; without it, the CSV is printed.
    """
    from survmark.data.spreadsheets import csv_bytes
    from survmark.data.writing import write_atomically

    if out is not None:
        check_output(out, ".csv", data, saved_model)
    table = survmark.load_model(saved_model).predict(reading.table(data), split(horizon))
    if out is None:
        sys.stdout.write(csv_bytes(table).decode("utf-8-sig").replace("\r\n", "\n"))
    else:
        write_atomically(out, csv_bytes(table))
        print(f"Predictions for {len(table):,} rows are in {out}")
