"""Sources, the join of predictions to outcomes, calendar windows and subgroups."""
