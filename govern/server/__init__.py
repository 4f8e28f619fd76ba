"""The MLflow server plugin: review pages, and a guard on the champion alias."""
