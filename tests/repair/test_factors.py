"""What a model's principal factors may name."""

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from govern.data.rows import Rows
from govern.repair.factors import factors
from govern.repair.packaging.model import Model


def test_no_factor_names_a_value_that_few_rows_have():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(
        {"job": ["clerk"] * 197 + ["bishop"] * 3, "zone": [7] * 2 + [1] * 198, "job_years": rng.random(200)}
    )
    encoder = make_column_transformer((OneHotEncoder(), ["job", "zone"]), remainder="passthrough")
    estimator = make_pipeline(encoder, LogisticRegression()).fit(inputs, rng.integers(0, 2, 200))
    model = Model(estimator, {"layer": None, "reads": "proba", "features": list(inputs), "at": [1]})
    rows = Rows(pa.table({"score0": np.zeros(200)}), pa.Table.from_pandas(inputs), ("yes",))
    assert {name for name, _ in factors(model, rows)["values"]} == {"job_clerk", "zone_1", "job_years"}
