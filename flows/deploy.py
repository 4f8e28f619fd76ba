"""Deploy each monitor's schedule to a Prefect work pool.

usage: python flows/deploy.py PROJECT POOL

The pool's workers need govern installed, the project at the same path, and its environment variables.
"""

import argparse
from contextlib import suppress

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from govern.config.project import load_project
from govern.errors import GovernError
from govern.flows import govern_run
from govern.flows.schedules import deployment_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", help="the folder of govern.yaml")
    parser.add_argument("pool", help="a work pool; a process pool is made if there is none of this name")
    arguments = parser.parse_args()
    try:
        settings = deployment_settings(load_project(arguments.project))
    except GovernError as error:
        parser.error(str(error))
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=arguments.pool, type="process", base_job_template=template))
    for each in settings:
        govern_run.to_deployment(**each, work_pool_name=arguments.pool).apply()
        print(f"Deployed govern/{each['name']} to {arguments.pool}.")


if __name__ == "__main__":
    main()
