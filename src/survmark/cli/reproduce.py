"""`survmark reproduce`."""

import survmark
from survmark.cli.options import Output, Running, Values, given, numbers


def reproduce(
    *,
    datasets: int | None = None,
    resamples: int | None = None,
    thresholds: Values = None,
    span: float | None = None,
    output: Output = Output(),
    running: Running = Running(),
) -> object:
    """Run the simulation study of French et al. (2016), and set it beside what they published.

    Args:
        datasets: In each setting; 1000 by default.
        resamples: In each data set; 200 by default.
        thresholds: For the NRI; 0.5 by default. The paper does not state them.
        span: For the nearest-neighbour AUC; 0.08 by default. The paper does not state it.
    """
    keywords = given(
        n_datasets=datasets,
        n_resamples=resamples,
        thresholds=numbers("--thresholds", thresholds),
        span=span,
    )
    return running.run(survmark.reproduce, **keywords)
