# For teams that keep deployments as files: copy the entry for each monitor, then run
#   prefect deploy --all --prefect-file flows/prefect.yaml
# `python flows/deploy.py PROJECT POOL` makes the same from govern.yaml.
name: govern
pull: []                                 # govern is installed on the workers, so there is no code to fetch
deployments:
  - name: my-model
    entrypoint: govern.flows.monitor.govern_run
    parameters: {project: /project, monitor: my-model}
    schedules:
      - {cron: "0 6 * * *", timezone: UTC}
    work_pool: {name: govern}
