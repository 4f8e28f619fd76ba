# yaml-language-server: $schema=policy.schema.json
# Screening, where a miss harms a patient. Needs a `reference`. Take the limits from your own validation study.
# No rule repairs anything by itself: a change to a clinical model may need a new approval.
false_alarm_budget: 10% a year           # a false alarm costs less here than a late one

rules:
  - name: Cases are found
    metric: recall
    at_least: 90%
    severity: critical

  - name: Cases are found in every group
    metric: recall
    for_each: subgroup
    at_least: 85%
    severity: critical

  - name: Healthy people are not referred more often
    metric: specificity
    max_drop: 5%
    severity: high

  - name: Risks told to patients are right
    metric: observed_to_expected
    between: [0.8, 1.25]

  - name: Patients are followed up
    metric: outcome_coverage
    at_least: 80%
