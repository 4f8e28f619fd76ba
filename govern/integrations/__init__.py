"""Every call to MLflow's client and to Great Expectations."""
