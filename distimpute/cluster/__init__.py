"""Everything that runs on Ray: the Train launcher, sweeps on Tune and the metrics exporter.

Importing this package does not import Ray; importing its modules does.
"""

import os


def inside_job() -> bool:
    """Whether this process is the entry point of `ray job submit`."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def needed(workers: int | None, address: str | None) -> bool:
    """Whether a job runs on Ray. One worker with no cluster runs in the calling process."""
    return (workers or 1) > 1 or address is not None or inside_job()
