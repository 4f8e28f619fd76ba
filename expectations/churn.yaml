# Runs after the built-in checks. `score`, `outcome`, `id` and `time` stand for the columns with those roles.
name: churn
expectations:
  - type: expect_column_stdev_to_be_between
    description: the scorer tells customers apart
    kwargs: {column: score, min_value: 0.001}

  # - type: expect_column_values_to_be_between
  #   description: tenure is in years
  #   kwargs: {column: tenure, min_value: 0, max_value: 80}
