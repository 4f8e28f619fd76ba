name: calls
expectations:
  - type: expect_column_values_to_be_between
    kwargs: {column: age, min_value: 18, max_value: 110}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: marital, value_set: [married, single, divorced]}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: balance}
