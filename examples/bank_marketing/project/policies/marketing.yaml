extends: baseline.yaml
