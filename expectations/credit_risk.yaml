# Runs after the built-in checks. `score`, `outcome`, `id` and `time` stand for the columns with those roles.
name: credit_risk
expectations:
  - type: expect_column_values_to_be_between
    description: no probability of default is exactly 0 or 1
    kwargs: {column: score, min_value: 0, max_value: 1, strict_min: true, strict_max: true, mostly: 0.995}

  - type: expect_column_mean_to_be_between
    description: the score is the chance of default, and not of repayment
    kwargs: {column: score, max_value: 0.5}

  # - type: expect_column_values_to_be_in_set
  #   kwargs: {column: grade, value_set: [A, B, C, D, E]}
