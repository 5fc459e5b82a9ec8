"""The Python peers' side of one row: peer.py ROW DATA N_COLUMNS. Prints JSON, as peer.R does."""

import json
import sys

import numpy as np
from common import best_time
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.util import Surv
from survival import validation

row, path, n_columns = sys.argv[1:]
time, event, *x = np.fromfile(path).reshape(int(n_columns), -1)
horizons = [1.0, 2.0, 3.0, 4.0, 5.0]
outcome, status = Surv.from_arrays(event > 0, time), event.astype(np.int32)
calls = {
    "E": lambda: validation.cumulative_dynamic_auc(time, status, x[0], horizons).auc,
    "F": lambda: cumulative_dynamic_auc(outcome, outcome, x[0], horizons)[0],
    "I": lambda: [cumulative_dynamic_auc(outcome, outcome, marker, 1.0)[0][0] for marker in x],
}
best, answer = best_time(calls[row], budget=8)
print(json.dumps({"seconds": best, "answer": list(answer)}))
