"""The options of `survmark fit` that give a model's forms for the bedside."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from survmark.cli.options import given, numbers
from survmark.cli.outputs import check_output
from survmark.errors import InputError

if TYPE_CHECKING:
    from survmark.models.regression.fitted import FittedModel


@Parameter(name="*", group="For the bedside")
@dataclass(frozen=True, kw_only=True)
class Bedside:
    """Each gives risks at --horizon, and holds no more than a saved model."""

    calculator: Path | None = None
    """The file for a risk calculator that works offline, such as calculator.html."""
    nomogram: Path | None = None
    """The file for a nomogram, such as nomogram.svg or nomogram.png."""
    ranges: list[str] | None = None
    """The ends of a scale of the nomogram, as COLUMN=30,80. Repeat it for each."""
    points: bool = False
    """Print a score in whole points, with the risk of each total."""
    max_points: int | None = None
    """The points of the variable that matters most; 10 by default."""

    def check(self, has_horizons: bool, *inputs: Path) -> None:
        """Refuse now what could not be done after the fit."""
        if self.ranges and not self.nomogram:
            raise InputError("--ranges applies only with --nomogram. Leave it out.")
        if self.max_points is not None and not self.points:
            raise InputError("--max-points applies only with --points. Leave it out.")
        if self != Bedside() and not has_horizons:
            raise InputError("--calculator, --nomogram and --points need --horizon, such as 5y.")
        if self.calculator:
            check_output(self.calculator, ".html", *inputs, option="--calculator")
        if self.nomogram:
            suffix = ".png" if self.nomogram.suffix.lower() == ".png" else ".svg"
            check_output(self.nomogram, suffix, *inputs, option="--nomogram")

    def make(
        self, fitted: "FittedModel", horizons: list[str]
    ) -> tuple[list[str], dict[Path, bytes]]:
        """The texts to print, and the files to write."""
        texts, files = list[str](), dict[Path, bytes]()
        if self == Bedside():
            return texts, files
        from survmark.analyses.bedside import as_shared
        from survmark.models.calculator import calculator_of
        from survmark.report.bedside import calculator, nomogram
        from survmark.report.figures import render

        times = fitted.parse_horizons(horizons).tolist()
        shared = as_shared(fitted, times)
        if self.calculator:
            files[self.calculator] = calculator.to_html(calculator_of(shared, times))
        if self.nomogram:
            pairs = (text.rpartition("=") for text in self.ranges or ())
            ranges = {name: numbers("--ranges", [ends]) for name, _, ends in pairs}
            figure = nomogram.figure(shared.nomogram(times, ranges=ranges).scales)
            kind = self.nomogram.suffix.lower()[1:]
            files[self.nomogram] = render(figure, (kind,))[kind]
        if self.points:
            score = shared.points(**given(max_points=self.max_points))
            risks = score.risks(times)
            table = risks.assign(horizon=risks["horizon"].map("risk_{:.10g}".format)).pivot_table(
                "risk", [name for name in ("stratum", "total") if name in risks], "horizon",
                sort=False,
            )  # fmt: skip
            texts += [str(score), table.reset_index().to_string(index=False, float_format="%.3f")]
        return texts, files
