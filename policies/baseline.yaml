# yaml-language-server: $schema=policy.schema.json
# A floor for any model whose score is a probability. It needs a `reference` in govern.yaml.
# A firm adopts one baseline, and each tier of materiality extends it with tighter limits.
false_alarm_budget: 5% a year

rules:
  - name: Predicted risk matches outcomes
    why: Decisions and provisions rest on the level of the scores.
    metric: observed_to_expected
    between: [0.8, 1.25]
    severity: high
    action: recalibrate

  - name: Predicted risk matches outcomes in every group
    why: Errors in opposite directions cancel out overall.
    metric: observed_to_expected
    for_each: subgroup                   # every subgroup in govern.yaml
    between: [0.67, 1.5]
    action: retrain

  - name: Ranking holds up
    why: No threshold helps once the model stops putting risky cases first.
    metric: roc_auc
    max_drop: 0.05                       # from the reference
    severity: high
    action: retrain

promotion: needs_approval
