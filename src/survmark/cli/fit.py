"""`survmark fit`."""

from pathlib import Path

from survmark.cli.options import Data, Outcome, Reading
from survmark.cli.scores import ModelSettings
from survmark.errors import InputError


def fit(
    data: Data,
    /,
    *,
    outcome: Outcome,
    model: str,
    out: Path | None = None,
    settings: ModelSettings = ModelSettings(),
    reading: Reading = Reading(),
) -> None:
    """Fit one model, print it, and save it for `predict` or `evaluate --saved-model`.

    Args:
        model: The formula, such as "age + log2(bili)".
        out: The file to save it in, such as model.json.
    """
    if out is not None:
        check_output(out, ".json", data)
    fitted = settings.build(model).fit(outcome.cohort(reading.table(data)))
    if out is not None:
        fitted.save(out)
    print(fitted)
    if out is not None:
        print(f"\nThe model is saved in {out}")


def check_output(out: Path, suffix: str, *inputs: Path) -> None:
    """Refuse a file that is an input, under any name, or whose name promises another format."""
    from survmark.data.arguments import as_path

    target = as_path(out)
    for given in inputs:
        if target.exists() and as_path(given).exists() and target.samefile(as_path(given)):
            raise InputError(f"--out {out} would overwrite the input {given}. Choose another name.")
    if out.suffix.lower() != suffix:
        raise InputError(f"--out is {out}, but must name a {suffix} file.")
