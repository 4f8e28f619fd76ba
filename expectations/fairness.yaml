# Runs after the built-in checks. `score`, `outcome`, `id` and `time` stand for the columns with those roles.
name: fairness
expectations:
  - type: expect_table_row_count_to_be_between
    description: there are enough rows to compare groups
    severity: warning
    kwargs: {min_value: 200}

  # Add one for each protected column, since a gap cannot be seen in rows that lack it:
  # - type: expect_column_values_to_not_be_null
  #   kwargs: {column: sex, mostly: 0.9}
