name: deposits
expectations:
  - type: expect_column_values_to_be_between
    description: tenure is between 0 and 70 years
    kwargs: {column: tenure_years, min_value: 0, max_value: 70}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: balance_trend}
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 1000}
