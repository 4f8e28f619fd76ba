"""govern.yaml and the YAML reading that policies and expectations share."""
