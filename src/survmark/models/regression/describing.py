"""The blocks of a saved model's file, from the parts that every regression model has."""

from dataclasses import asdict
from typing import Any

import numpy as np

from survmark.arrays import Floats
from survmark.models.regression.coarsening import Coarse
from survmark.models.regression.curves import Curve
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Summary
from survmark.models.regression.origin import Origin
from survmark.models.saving import schema


def design_block(encoding: Encoding) -> schema.Design:
    moments = map(schema.Moments, encoding.centre.tolist(), encoding.spread.tolist())
    strata = None
    if encoding.strata is not None:
        strata = schema.Strata(encoding.strata, list(encoding.stratum_levels))
    columns = dict(zip(encoding.design.names, moments, strict=True))
    parts, markers = encoding.design.to_dict(), list(encoding.design.markers)
    return schema.Design(**parts, columns=columns, strata=strata, markers=markers)


def by_name(encoding: Encoding, standardised: Floats) -> dict[str, float]:
    """Coefficients in the columns' own units."""
    return dict(zip(encoding.design.names, (standardised / encoding.spread).tolist(), strict=True))


def baseline_block(curve: Curve) -> schema.Baseline:
    nodes = None
    if (own := curve.nodes) is not None:
        nodes = schema.Nodes(*(a.tolist() for a in (own.points, own.times, own.shares, own.parts)))
    times, values = curve.times.tolist(), curve.values[0].tolist()
    powers = None if curve.powers is None else curve.powers.tolist()
    return schema.Baseline(
        curve.follow_up, "linear" if curve.linear else "step", times, values, nodes, powers,
        list(curve.exact_at), curve.start,
    )  # fmt: skip


def estimates_block(summary: Summary) -> schema.Estimates:
    pooling = summary.pooling
    return schema.Estimates(
        list(summary.terms),
        summary.estimate.tolist(),
        None
        if summary.terms and np.isnan(summary.covariance).all()
        else summary.covariance.tolist(),
        summary.loglik,
        summary.robust,
        summary.n_ancillary,
        None if summary.alternatives is None else list(summary.alternatives),
        pooling
        and schema.Pooling(
            pooling.n_imputations, pooling.df.tolist(), pooling.missing_information.tolist()
        ),
        shrinkage=summary.shrinkage and schema.Shrinkage(*summary.shrinkage),
        n_clusters=summary.n_clusters,
        df=None if summary.df is None else summary.df.tolist(),
    )


def imputer_block(encoding: Encoding) -> schema.Imputer | None:
    if encoding.covariance is None:
        return None
    spread = encoding.spread[: len(encoding.covariance)]
    covariance = encoding.covariance * np.outer(spread, spread)
    return schema.Imputer(list(encoding.design.names[: spread.size]), covariance.tolist())


def cohort_block(origin: Origin, exact: bool) -> schema.Cohort:
    cohort = schema.Cohort(
        origin.n_subjects, origin.n_events, origin.missing, origin.settings, origin.fingerprint
    )
    cohort.imputed, cohort.landmark = dict(origin.imputed), origin.landmark
    if (sketch := origin.sketch) is not None:
        cohort.sketch = schema.Sketch(list(sketch.edges), list(map(list, sketch.counts)))
    cohort.ranges = {name: schema.Range(**asdict(own)) for name, own in origin.ranges.items()}
    cohort.characteristics = dict(origin.characteristics)
    cohort.rare = dict(origin.rare) if exact else None
    if exact and origin.event_counts is not None:
        cohort.event_counts = [
            schema.EventCounts(
                own.times.tolist(), own.events.tolist(), own.at_risk.tolist(), own.end, own.start
            )
            for own in origin.event_counts
        ]
    return cohort


def clock_block(origin: Origin, coarse: Coarse | None, encoding: Encoding) -> schema.Clock:
    unit: Any = origin.time_unit
    clock = schema.Clock("follow_up", unit, origin.follow_up, coarse is None)
    if coarse is not None:
        clock.follow_up, clock.exact_at = coarse.follow_up, list(coarse.exact_at)
    if encoding.age is not None:
        clock.scale, clock.age_column = "age", encoding.age.column
    return clock


def substitutes_block(encoding: Encoding) -> dict[str, list[schema.Substitute]] | None:
    if encoding.substitutes is None:
        return None
    return {
        name: [schema.Substitute("below" if side < 0 else "above", *rest) for side, *rest in own]
        for name, own in encoding.substitutes.items()
    }
