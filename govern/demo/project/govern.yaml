# Written by `govern demo`. All data here is simulated. There are no channels, so no alert is sent.
mlflow: sqlite:///.govern/mlflow.db
monitors:
  deposits:
    model: deposit-closure
    owner: Deposit analytics
    tier: 2
    predictions: data/scored/*.parquet
    outcomes: data/outcomes/*.csv
    reference: data/validation.csv
    columns: {id: id, time: scored_at, score: p_close, outcome: closed}
    positive: "yes"
    costs: {false_positive: 8, false_negative: 120}
    capacity: 15%
    features: [tenure_years, balance_trend, rate_gap, region]
    subgroups: [region, {age: [30, 45, 60]}]
    protected: [age]
    window: month
    outcomes_final_after: 60 days
    expectations: expectations/deposits.yaml
    policy: policies/deposits.yaml
    card:
      purpose: Choose which deposit customers get a retention call. The bank and its customers are simulated.
      human_review: A relationship manager decides whether to call.
    schedule: "0 6 * * *"
