# yaml-language-server: $schema=policy.schema.json
# The most material models: the baseline, with tighter limits and more frequent reminders.
# A rule of the same name keeps what it does not restate.
extends: baseline.yaml
remind_every: 7 days

rules:
  - name: Predicted risk matches outcomes
    between: [0.9, 1.1]
    severity: critical

  - name: Ranking holds up
    max_drop: 0.03

  - name: No data check fails
    metric: failed_expectations
    at_most: 0
