# yaml-language-server: $schema=policy.schema.json
# Customer churn with a retention campaign. Needs `costs` and a `reference`.
# Set `treated` to the column that marks contacted customers: a call that works would otherwise look like a wrong score.
extends: baseline.yaml

rules:
  - name: The campaign pays
    why: Misses and needless contacts, at the prices in govern.yaml.
    metric: expected_cost
    max_rise: 25% of reference
    for: 2 windows
    action: repair

  - name: Leavers are reached in every group
    metric: recall
    for_each: subgroup
    max_drop: 15%
    for: 2 windows
    action: retrain
