"""The table of what works with what. Run it to rewrite docs/combinations.md.

tests/properties/test_pairs.py reads the same table. It holds each pair in `REFUSED` to an error
that names both features, and every other pair to a plain calculation.
"""

from itertools import combinations, product
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "combinations.md"
MODELS = {
    "Marker": "`Marker`",
    "Risk": "`Risk`",
    "Published": "`Published`",
    "loaded": "a saved model",
    "Points": "a points score",
    "Cox": "`Cox`",
    "strata": "`Cox` with strata",
    "time_varying": "`Cox` with time-varying effects",
    "until": "`Cox` up to one horizon",
    "time_scale": "`Cox` on the age scale",
    "ridge": "`Cox` with a ridge penalty",
    "AutoCox": "`AutoCox`",
    "LassoCox": "`LassoCox`",
    "Updated": "`Updated`",
    "FineGray": "`FineGray`",
    "AFT": "`AFT`",
    "AdditiveHazards": "`AdditiveHazards`",
    "ProportionalOdds": "`ProportionalOdds`",
    "MaxAuc": "`MaxAuc`",
    "Estimator": "`Estimator`",
}
MEASURES = {
    "auc": "AUC",
    "cutoffs": "rates at a cut-off",
    "concordance": "concordance",
    "nri": "NRI",
    "category_free_nri": "category-free NRI",
    "idi": "IDI",
    "brier": "Brier score",
    "calibration": "calibration",
    "net_benefit": "net benefit",
    "incident": "incident ROC",
    "covariate": "covariate-specific ROC",
}
VALIDATIONS = {
    "apparent": "apparent figures",
    "optimism": "optimism correction",
    "cv": "cross-validation",
    "jackknife": "jackknife",
    "groups": "jackknife of groups",
    "centres": "held-out centres",
}
OPTIONS = {
    "weights": "weights",
    "competing": "competing risks",
    "subgroups": "subgroups",
    "clusters": "clusters",
    "imputation": "imputation",
    "entry": "late entry",
    "landmarks": "landmarks",
}
LABELS = MODELS | MEASURES | VALIDATIONS | OPTIONS
PAIRS = [
    *(pair for kinds in combinations((MODELS, MEASURES, VALIDATIONS, OPTIONS), 2)
      for pair in product(*kinds)),
    *combinations(OPTIONS, 2),
]  # fmt: skip
OF_RISKS = ["nri", "category_free_nri", "idi", "brier", "calibration", "net_benefit"]
REASONS = {
    "It describes an event that everyone would have in the end. Use `Cox` or `FineGray`; in place "
    "of covariate-specific ROC, use subgroups": product(
        ["AFT", "AdditiveHazards", "ProportionalOdds", "Estimator", "covariate"], ["competing"]
    ),
    "Gaps are filled to agree with a Cox model whose terms are chosen in advance and have "
    "constant effects, which this is not. Analyse the complete rows": product(
        ["time_varying", "AutoCox", "AFT", "AdditiveHazards", "ProportionalOdds", "MaxAuc",
         "Estimator", "covariate"],
        ["imputation"],
    ),
    "A points score needs every value": [("Points", "imputation")],
    "It takes everyone to be followed from time zero. Use `Cox` on the complete rows, with the "
    "ordinary AUC or concordance": product(
        ["FineGray", "AFT", "AdditiveHazards", "ProportionalOdds", "MaxAuc", "Estimator",
         "incident", "covariate", "imputation"],
        ["entry"],
    ),
    "It compares like with like already. Put that column among its covariates": [
        ("covariate", "subgroups")
    ],
    "A marker only ranks, and has no risks. Fit `Cox` to it": product(["Marker"], OF_RISKS),
    "It judges one measurement as it was taken, so there is no model to fit or validate": [
        *product(list(MODELS)[1:], ["covariate"]),
        *product(["covariate"], list(VALIDATIONS)[1:]),
    ],
}  # fmt: skip
REFUSED = {pair: number for number, pairs in enumerate(REASONS.values(), 1) for pair in pairs}
"""Each pair, in the order of `PAIRS`, with the number of its reason."""

TEXT = """\
# What works with what

A tick means that the two work together. "No" means that survmark stops with a message that names
both; its number points to [the reason](#why-not).

## Models, measures and validation, by the kind of study

{by_option}

## Models and measures

{by_measure}

Each model and each measure works with each validation, except that covariate-specific ROC has
only apparent figures ({unvalidated}). A marker, a risk, a published score or a saved model is not
fitted to your patients, so it has nothing to correct; held-out centres still measure it in each.

## Why not

{reasons}

## Good to know

- `landmarks` has the AUC, concordance, Brier score, calibration and net benefit. For another
  measure, analyse [one landmark](landmarks.md#one-landmark) at a time.
- A model that cannot have its gaps imputed still works beside one that can, if its own columns are
  complete.
- Some settings, and some sets of three, are refused too. See
  [late entry](late-entry.md#what-takes-it), [imputation](missing-values.md#limits),
  [centres and clusters](centres.md), [landmarks](landmarks.md#with-other-features),
  [updating](updating.md#updating) and [the age scale](cox.md#the-age-scale).

## How it is checked

`scripts/write_combinations.py` writes this page from the table that
`tests/properties/test_pairs.py` runs. For each tick, the estimates and standard errors of a small
made-up study are worked out again, slowly and plainly. That shows that the arithmetic is as
[described](methods.md). It takes from survmark the random draws, the imputed values, and the fits
of `AFT`, `AdditiveHazards`, `ProportionalOdds` and `MaxAuc`, which have tests of their own. It
leaves out the tuning of a penalty, the choices of `AutoCox`, and some standard errors of rates and
of calibration. Whether the intervals cover is a matter for [simulation](evidence/combinations.md).
"""


def grid(rows, columns):
    """A Markdown table. Of each kind in `rows`, those with the same cells share a line."""

    def cell(*pair):
        number = REFUSED.get(pair) or REFUSED.get(pair[::-1])
        return f"No ({number})" if number else "" if len(set(pair)) == 1 else "✓"

    lines = [["", *columns.values()], ["---", *[":-:"] * len(columns)]]
    for kind in rows:
        alike = {}
        for name, label in kind.items():
            alike.setdefault(tuple(cell(name, other) for other in columns), []).append(label)
        lines += [[", ".join(labels), *cells] for cells, labels in alike.items()]
    return "\n".join(f"| {' | '.join(c[:1].upper() + c[1:] for c in line)} |" for line in lines)


def page():
    return TEXT.format(
        by_option=grid([MODELS, MEASURES, VALIDATIONS, OPTIONS], OPTIONS),
        by_measure=grid([MEASURES], {"Marker": "`Marker`", "Cox": "Any other model"}),
        unvalidated=REFUSED["covariate", "cv"],
        reasons="\n".join(f"{number}. {text}." for number, text in enumerate(REASONS, 1)),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
