from tests.runners.conftest import dask_client

__all__ = ["dask_client"]
