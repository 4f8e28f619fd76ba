import numpy as np
import pandas as pd
import pytest

from govern import assess
from govern.data import sql


def test_a_row_group_larger_than_the_memory_limit_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(sql, "MEMORY", "50MB")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((400_000, 20))).add_prefix("x").assign(y=rng.integers(0, 2, 400_000))
    rows.to_parquet(tmp_path / "wide.parquet", use_dictionary=False, data_page_size=50_000)
    found = assess(tmp_path / "wide.parquet", "x0", "y", reference=rows.head(1000), threshold=0.5)
    assert found.get("prevalence").value == pytest.approx(rows.y.mean())
