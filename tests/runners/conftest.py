import pytest


@pytest.fixture(scope="package")
def dask_client():
    import dask
    from distributed import Client, LocalCluster

    # Each allowed failure costs a worker's restart, and fetching from a dead worker costs the timeout.
    settings = {"distributed.scheduler.allowed-failures": 1, "distributed.comm.timeouts.connect": "6s"}
    # On a busy machine a restart can outlast the default, after which the cluster gives the worker up.
    settings["distributed.deploy.lost-worker-timeout"] = "5m"
    with (
        dask.config.set(settings),
        LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
