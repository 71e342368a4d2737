import pytest


@pytest.fixture(scope="package")
def dask_client():
    import dask
    from distributed import Client, LocalCluster

    # Each allowed failure costs a worker's restart.
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
