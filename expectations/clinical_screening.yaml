# Runs after the built-in checks. `score`, `outcome`, `id` and `time` stand for the columns with those roles.
name: clinical_screening
expectations:
  - type: expect_column_values_to_not_be_null
    description: most patients have a result, once the window is final
    severity: warning
    kwargs: {column: outcome, mostly: 0.8}

  - type: expect_column_stdev_to_be_between
    description: the scorer tells patients apart
    kwargs: {column: score, min_value: 0.001}

  # A change of units is the classic failure:
  # - type: expect_column_values_to_be_between
  #   kwargs: {column: glucose_mmol_l, min_value: 1, max_value: 40, mostly: 0.99}
