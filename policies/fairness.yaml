# yaml-language-server: $schema=policy.schema.json
# Each group of a `protected` column against the best-off group. Add `against: VALUE` to compare with a named one.
# When base rates differ these cannot all be equal at once: keep those that fit your decision, and say why.
# They take being flagged as the good outcome, but for wrong flags.
rules:
  - name: Groups are selected at similar rates
    why: The four-fifths rule.           # add `hard: true` where a regulator applies it to the measured ratio
    metric: selection_rate
    for_each: protected
    min_ratio: 0.8
    severity: high

  - name: Equal opportunity
    metric: recall
    for_each: protected
    max_gap: 10%
    severity: high

  - name: Wrong flags fall evenly
    metric: false_positive_rate
    for_each: protected
    max_gap: 10%
    severity: high

  - name: A score means the same for everyone
    metric: observed_to_expected
    for_each: protected
    between: [0.8, 1.25]
