"""MLflow's server, for a project."""
