false_alarm_budget: 5% a year
rules:
  - name: Predicted risk matches outcomes
    metric: observed_to_expected
    between: [0.8, 1.25]
    action: recalibrate
  - name: Closures are caught in every region
    metric: recall
    for_each: region
    at_least: 40%
    for: 2 windows
    severity: high
    action: retrain
  - name: No age group is served much worse
    metric: recall
    for_each: age
    max_gap: 15%
promotion: needs_approval
