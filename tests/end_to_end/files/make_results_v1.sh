#!/usr/bin/env bash
# Made results-v1.zip, with the survmark of commit 8f95fec. The archive stands for what users have
# on their disks, so it is never made again.
set -euo pipefail
archive=$(cd "$(dirname "$0")" && pwd)/results-v1.zip
cd "$(mktemp -d)"
survmark() { python -m survmark "$@"; }

python -c "import survmark; survmark.load_dataset('pbc').to_csv('cohort.csv', index=False)"
pbc=(cohort.csv --time time --event status --event-values 1,2 --time-unit days --horizon 1826)
survmark screen "${pbc[@]}" --markers bili,albumin,protime --resamples 20 --out screen
survmark evaluate "${pbc[@]}" --model "clinical=age + albumin" --marker albumin:lower \
  --model "full=age + albumin + log2(bili); ties=breslow" --thresholds 0.2,0.5 \
  --resamples 20 --out evaluate
survmark covariate-roc "${pbc[@]}" --marker bili --covariates age --resamples 20 --out covariate-roc
survmark simulate --true-score "x + z" --model "x + z" --n 100 --horizon 0.5 --datasets 3 \
  --resamples 10 --out simulate
survmark power --hazard-ratio 2 --event-risk 0.3 --existing-auc 0.7 --n 100 --datasets 10 \
  --resamples 10 --out power
survmark reproduce --datasets 2 --resamples 5 --out reproduce

# One folder stays whole. Of the others, the small files are enough.
for folder in evaluate covariate-roc simulate power reproduce; do
  rm -rf "$folder"/{figures,report.html,tables.xlsx}
done
python -m zipfile -c "$archive" ./*
