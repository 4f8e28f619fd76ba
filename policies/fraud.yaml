# yaml-language-server: $schema=policy.schema.json
# Fraud, where investigators can take only so many cases. Needs `capacity` and a `reference`.
# Set `entity` to the card or account, so that one ring's many transactions do not count as many pieces of evidence.
rules:
  - name: Fraud is caught within capacity
    metric: recall_at_capacity
    max_drop: 10%                        # points, from the reference
    severity: high
    action: retrain

  - name: Investigators' time is well spent
    metric: precision_at_capacity
    max_drop: 30% of reference
    for: 2 windows
    action: retrain

  - name: The queue does not overflow
    why: Cases that nobody can look at are misses. This rule needs no outcomes.
    metric: selection_rate
    max_rise: 50% of reference

  - name: Scores keep arriving
    metric: staleness
    at_most: 2 days
    severity: critical

cooldown: 7 days
