"""The command line: options in, one library call, a summary out.

Nothing heavy is imported until a command runs, so that `--help` is instant.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from survmark.cli import (
    analysis_file,
    check,
    covariate_roc,
    demo,
    evaluate,
    fit,
    landmarks,
    page,
    power,
    predict,
    reproduce,
    sample_size,
    screen,
    simulate,
    weights,
)
from survmark.cli.messages import tell
from survmark.cli.running import run_command
from survmark.errors import InputError

app = App(
    name="survmark",
    help="Does a biomarker improve the prediction of who has an event by time t, and for whom?",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
)
app.command(demo.demo)
app.command(page.app)
app.command(check.check)
app.command(evaluate.evaluate)
app.command(landmarks.landmarks)
app.command(covariate_roc.covariate_roc)
app.command(screen.screen)
app.command(fit.fit)
app.command(predict.predict)
app.command(weights.case_cohort_weights)
app.command(weights.nested_case_control_weights)
app.command(simulate.simulate)
app.command(power.power)
app.command(sample_size.sample_size)
app.command(reproduce.reproduce)
app.command(analysis_file.run)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, 2 for input that is refused, or 130 after Ctrl-C."""
    if arguments is None:  # the process is ours
        # Imports make objects by the hundred thousand, which are no garbage and are slow to search.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        run_command(app, list(sys.argv[1:] if arguments is None else arguments))
    except (InputError, CycloptsError) as error:
        text = str(error)
        if isinstance(error, UnusedCliTokensError):
            text += "\nJoin a list with commas, and quote a value that has spaces."
        tell(f"survmark: error: {text}", error=text, option=getattr(error, "option", None))
        return 2
    except KeyboardInterrupt:
        tell("\nsurvmark: interrupted", interrupted=True)
        os._exit(130)  # an ordinary exit would wait for the threads to finish their blocks
    return 0
