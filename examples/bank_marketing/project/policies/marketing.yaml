# The baseline starter, with the diagnosis choosing each remedy.
extends: baseline.yaml
rules:
  - {name: Predicted risk matches outcomes, action: repair}
  - {name: Predicted risk matches outcomes in every group, action: repair}
  - {name: Ranking holds up, action: repair}
