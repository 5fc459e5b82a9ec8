"""Damaged files end in a table or a refusal."""

import io
import random
import zipfile

import pandas as pd
import pytest

import survmark as sm
from survmark.files.spreadsheets import xlsx_bytes

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")

TABLE = pd.DataFrame(
    {"time": [1200, 30, 45], "x": [1.234, -0.5, None], "arm": ["é", "b,c", "TRUE"]}
)
PIECES = [*',;\t\n\r" .-<0', "\n\n", '""', "1,5", "1.234", "NA", "Total", "sep=;", "1e999", "inf"]
PIECES += ["\0", "\xa0", "\ufeff", "\u2028", "\u0663", "²", "9" * 30, "true", "\x0c", "2020-01-02"]
OPTIONS = [{}, {}, {}, {"header_row": 2}, {"decimal": ","}, {"missing": 30}, {"delimiter": " "}]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES).encode()] * 6 + [b"", rng.randbytes(1)])
        content[at : at + rng.choice([0, 0, 1, 3, 20])] = piece
    return bytes(content)


def text_file(rng):
    return damaged(TABLE.to_csv(sep=rng.choice(",;\t"), index=False).encode(), rng)


def odd_cells(rng):
    cells = [*PIECES, 1, 2.5, True, None, None, "name"]
    width = rng.randint(1, 4)
    rows = [rng.choices(cells, k=width) for _ in range(rng.randint(0, 5))]
    return xlsx_bytes({"a": pd.DataFrame(rows, columns=rng.choices(cells, k=width))})


def broken_workbook(rng):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(xlsx_bytes({"a": TABLE}))) as old:
        victim = rng.choice([name for name in old.namelist() if name.startswith("xl/")])
        with zipfile.ZipFile(buffer, "w") as new:
            for name in old.namelist():
                new.writestr(
                    name, damaged(old.read(name), rng) if name == victim else old.read(name)
                )
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "runs"), [(text_file, 400), (odd_cells, 100), (broken_workbook, 60)]
)
def test_result_or_refusal(tmp_path, make, runs):
    path, outcomes = tmp_path / "cohort", set()
    for seed in range(runs):
        rng = random.Random(seed)
        path.write_bytes(make(rng))
        try:
            table = sm.read_table(path, **rng.choice(OPTIONS))
        except sm.InputError:
            outcomes.add("refused")
        else:
            assert len(table) > 0
            assert table.columns.is_unique
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("suffix", ["sav", "dta", "sas7bdat", "xpt", "parquet", "rds"])
def test_noise_is_refused(tmp_path, suffix):
    path = tmp_path / f"cohort.{suffix}"
    path.write_bytes(random.Random(1).randbytes(2000))
    with pytest.raises(sm.InputError, match="cannot be read as"):
        sm.read_table(path)
