# Data: Moro, Laureano and Cortez (2011), UCI Bank Marketing.
mlflow: sqlite:///.govern/mlflow.db
monitors:
  marketing:
    model: term-deposit
    predictions: data/predictions.parquet
    outcomes: data/outcomes.csv
    reference: data/reference.csv
    columns: {id: id, time: called_on, score: p_subscribe, outcome: y, outcome_time: known_on}
    positive: "yes"
    threshold: 0.05
    features: [age, balance, campaign, pdays, previous, job, marital, education, default, housing, loan, contact, poutcome]
    subgroups: [marital, {age: [30, 45, 60]}]
    window: month
    outcomes_final_after: 14 days
    expectations: expectations/calls.yaml
    policy: policies/marketing.yaml
