"""`survmark fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from survmark.cli.bedside import Bedside
from survmark.cli.options import DEFAULT_SEED, Data, Imputing, Outcome, Reading, split
from survmark.cli.outputs import check_output
from survmark.cli.running import say
from survmark.cli.scores import ModelSettings
from survmark.cli.updating import originals, parse_updated
from survmark.errors import InputError, check_choice

if TYPE_CHECKING:
    import pandas as pd

    from survmark.models.regression.fitted import FittedModel
    from survmark.models.regression.model import Model


def fit(
    data: Data,
    /,
    *,
    outcome: Outcome = Outcome(),
    model: str | None = None,
    updated: str | None = None,
    published: str | None = None,
    saved_model: Path | None = None,
    out: Path | None = None,
    horizon: Annotated[list[str] | None, Parameter(name=["--horizon", "--horizons"])] = None,
    exact: bool = False,
    anova: bool = False,
    effect: list[str] | None = None,
    seed: int | None = None,
    bedside: Bedside = Bedside(),
    imputing: Imputing = Imputing(),
    settings: ModelSettings = ModelSettings(),
    reading: Reading = Reading(),
) -> None:
    """Fit one model, print it, and save it for `predict` or `evaluate --saved-model`.

    Args:
        model: The formula, such as "age + log2(bili)".
        updated: In place of --model, how to update --published or --saved-model, such as
            "how=slope; add=log2(bili)".
        published: The score to update: "EQUATION; baseline=5y:0.72".
        saved_model: The file of the model to update.
        out: The file to save it in, such as model.json.
        horizon: The times at which the saved model's risks are exact, such as 1y,5y; and those of
            the forms for the bedside.
        exact: Save every step of the baseline. Patients' values can be worked out from such a
            file, so keep it inside the study.
        anova: Also print a joint test of each term.
        effect: Also print the ratio against a column, as "bili" or as
            "bili; values=1,2,5; reference=1; at=sex:f; horizon=1y".
        seed: For imputing; 1 by default.
    """
    from survmark.files.writing import write_atomically

    chosen = _model(model, settings, updated, published, saved_model)
    if out is not None:
        check_output(out, ".json", data, *filter(None, [saved_model]))
    elif exact or (horizon and bedside == Bedside()):
        raise InputError("--horizon and --exact say how to save the model, so they need --out.")
    bedside.check(bool(horizon), data, *filter(None, [saved_model]))
    cohort = outcome.cohort(reading.table(data))
    if seed is None and (imputing.impute or outcome.beyond_limit == "impute"):
        seed = DEFAULT_SEED
    fitted = chosen.fit(cohort, rng=seed, **imputing.keywords(cohort.data.columns))
    tables = [fitted.anova()] if anova else []
    tables += [_effect(fitted, text) for text in effect or []]
    forms, files = bedside.make(fitted, split(horizon))  # any refusal comes before any file
    if out is not None:
        fitted.save(out, split(horizon) if horizon else None, exact)
    if horizon:  # so that the printed baseline has them too
        fitted = replace(fitted, horizons=tuple(fitted.parse_horizons(split(horizon)).tolist()))
    say(str(fitted))
    for table in tables:
        say("\n" + table.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    for form in forms:
        say(f"\n{form}")
    for path, content in files.items():
        write_atomically(path, content)
        say(f"\nWritten: {path}")
    if out is not None:
        say(f"\nThe model is saved in {out}" + ", which must stay inside the study" * exact)


def _effect(fitted: "FittedModel", text: str) -> "pd.DataFrame":
    """`fitted.effect` of "COLUMN; keyword=value; ...", with the column's name on its values."""
    column, *parts = (part.strip() for part in text.split(";"))
    keywords: dict[str, Any] = {}
    for key, _, value in (map(str.strip, part.partition("=")) for part in filter(None, parts)):
        check_choice("A setting of --effect", key, ("values", "reference", "at", "horizon"))
        if key == "at":
            other, _, value = value.partition(":")
            keywords.setdefault("at", {})[other.strip()] = split([value])
        else:
            keywords[key] = split([value]) if key == "values" else value
    return fitted.effect(column, **keywords).rename(columns={"value": column})


def _model(
    formula: str | None, settings: ModelSettings, updated: str | None, published: str | None,
    saved_model: Path | None,
) -> "Model":  # fmt: skip
    if formula is not None and (updated, published, saved_model) == (None, None, None):
        return settings.build(formula)
    if formula is not None or updated is None or (published is None) == (saved_model is None):
        raise InputError(
            'fit needs either --model, or --updated "how=level" with one of --published and '
            "--saved-model."
        )
    if settings != ModelSettings():
        raise InputError("Settings for models were given, but no --model.")
    known = originals(
        [saved_model] if saved_model else [], [] if published is None else [published]
    )
    return parse_updated(updated, dict(known))[1]
