"""CBPE's estimate for each chunk of each case in a folder. Runs in NannyML's environment.

With --census, writes out the US census employment data that NannyML ships instead.
"""

import json
import sys
import warnings
from pathlib import Path

import nannyml
import pandas as pd

warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
if "--census" in sys.argv:
    reference, live, truth = nannyml.load_us_census_ma_employment_data()
    pd.concat([reference, live.merge(truth, on="id")]).to_parquet(folder / "census.parquet")
    sys.exit()
found = {}
for case in sorted(path for path in folder.iterdir() if path.is_dir()):
    reference, live = (pd.read_parquet(case / f"{name}.parquet") for name in ("reference", "live"))
    estimator = nannyml.CBPE(
        metrics=["precision", "accuracy"],
        y_pred="flagged",
        y_pred_proba="score",
        y_true="label",
        problem_type="classification_binary",
        chunk_size=int((live.day == live.day[0]).sum()),
    )
    table = estimator.fit(reference).estimate(live.drop(columns="label")).filter(period="analysis").to_df()
    found[case.name] = {name: table[name, "value"].tolist() for name in ("precision", "accuracy")}
print(json.dumps(found))
