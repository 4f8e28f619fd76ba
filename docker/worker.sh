#!/bin/sh
# Deploy the project's schedules, then run them.
set -eu
python "$SCRIPTS/deploy.py" . govern
exec prefect worker start --pool govern --type process --install-policy never
