# Runs after the built-in checks. `score`, `outcome`, `id` and `time` stand for the columns with those roles.
name: fraud
expectations:
  - type: expect_column_median_to_be_between
    description: most transactions look honest
    kwargs: {column: score, max_value: 0.5}

  - type: expect_table_row_count_to_be_between
    description: the window is not a fragment
    severity: warning
    kwargs: {min_value: 100}

  # - type: expect_column_values_to_be_between
  #   kwargs: {column: amount, min_value: 0}
