# yaml-language-server: $schema=policy.schema.json
# Probability of default. Needs a `reference`. List the rating grade under `subgroups` to have each grade judged.
extends: baseline.yaml

rules:
  - name: Predicted risk matches outcomes
    why: Understated default risk means too little capital; overstated risk turns good customers away.
    between: [0.75, 1.15]
    severity: critical

  - name: Grades are not too far apart or too close
    why: A slope under 1 means that the best grades are riskier, and the worst safer, than they claim.
    metric: calibration_slope
    between: [0.75, 1.3]
    action: recalibrate

  - name: Discrimination is adequate
    metric: gini
    at_least: 0.35
    for: 2 windows
    severity: high
    action: retrain

  - name: The applicants are still those the model was built for
    why: Defaults take months to show, and a shift in the scores is the earliest sign. It alone repairs nothing.
    metric: psi
    feature: score
    at_most: 0.25
    severity: low
