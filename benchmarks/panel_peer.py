"""The peers' side of benchmarks/panels.py: panel_peer.py PEER FILE.npz. Prints JSON.

Each fits the path to everyone and without each of 10 folds. Scoring the folds is left out.
"""

import json
import sys
import time
import warnings

import numpy as np


def adelie_path(x, time, event, penalties):
    import adelie

    outcome = adelie.glm.cox(np.zeros(len(x)), time, event, tie_method="breslow")
    state = adelie.grpnet(
        np.asfortranarray(x), outcome, lmda_path=penalties, intercept=False, progress_bar=False
    )
    return state.betas.toarray()


def scikit_survival_path(x, time, event, penalties):
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    model = CoxnetSurvivalAnalysis(alphas=penalties, l1_ratio=1.0, copy_X=False)
    return model.fit(x, Surv.from_arrays(event > 0, time)).coef_.T


def timed(path, data, penalties):
    fold, start = np.arange(len(data["x"])) % 10, time.perf_counter()
    for k in range(11):  # no subject is in the last
        found = path(*(data[name][fold != k] for name in ("x", "time", "event")), penalties)
    return time.perf_counter() - start, found


warnings.simplefilter("ignore")
path = {"adelie": adelie_path, "scikit-survival": scikit_survival_path}[sys.argv[1]]
data = dict(np.load(sys.argv[2]))
timed(path, data, data["penalties"][:2])
seconds, found = min((timed(path, data, data["penalties"]) for _ in range(3)), key=lambda t: t[0])
answer = found[min(data["best"], len(found) - 1)].tolist()
print(json.dumps({"seconds": seconds, "answer": answer}))
