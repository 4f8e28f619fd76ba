# What to watch. Paths are relative to this file, and ${NAME} reads the environment.

# mlflow: https://mlflow.example.org     # else MLFLOW_TRACKING_URI, else a SQLite file in .govern/
# ledger: ${LEDGER_URL}                  # PostgreSQL; else .govern/ledger.db

# channels:                              # where alerts go; without any, they are only printed
#   risk: {slack: "${SLACK_WEBHOOK_URL}"}
#   owners: {email: [models@example.org], smtp: "${SMTP_URL}", from: govern@example.org}

monitors:
  my-model:
    model: my-model                      # a registered model; its alias `champion` is the version in production
    predictions: simulated/predictions.csv   # replace with yours: a file, folder or glob, or {url:, table:}
    outcomes: simulated/outcomes.csv     # joined by id; leave out when the predictions carry the outcome column
    reference: simulated/reference.csv   # scored and labelled rows from validation
    columns:
      id: id
      time: scored_at
      score: score                       # multiclass: {low: p_low, high: p_high}
      outcome: outcome
      # also: outcome_time, version, decision, weight, entity, treated
    # positive: "yes"                    # needed unless outcomes are 0/1 or true/false
    # threshold: 0.2                     # flag when score >= threshold; else from costs and capacity, else 0.5
    # costs: {false_positive: 8, false_negative: 120}
    # capacity: 15%                      # the share of rows that can be acted on
    features: [income, region]           # watched for drift, and offered to retraining
    subgroups: [region]                  # also bands, {age: [30, 45, 60]}, and intersections, [region, sex]
    # protected: [sex]                   # for audit; never a feature of a retrained model
    window: month                        # day, week, month or quarter
    outcomes_final_after: 60 days        # how long until an outcome can no longer change: set yours
    expectations: expectations/baseline.yaml
    policy: policies/baseline.yaml
    # pauses: [{from: 07-01, to: 08-31}] # days on which it is not meant to score
    # schedule: "0 6 * * *"              # for `govern serve`
