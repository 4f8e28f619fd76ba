# A Great Expectations suite, run on every row of each window, beside the built-in checks (ids, scores, labels).
# A failure quarantines the window, unless its severity is `warning`. `mostly` lets a few rows fail.
# `score`, `outcome`, `id` and `time` stand for the columns that govern.yaml gives those roles.
name: baseline
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: score, mostly: 0.995}

  - type: expect_column_unique_value_count_to_be_between
    description: the scorer is not stuck on one value
    severity: warning
    kwargs: {column: score, min_value: 2}

  # Add one for each input that can break, for example:
  # - type: expect_column_values_to_be_between
  #   kwargs: {column: age, min_value: 18, max_value: 120, mostly: 0.999}
