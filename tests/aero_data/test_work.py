from tests.runners import jobs
from typedflow.data.work import map_cases


def test_a_pass_over_cases_unpickles_its_job_once_on_a_worker():
    with map_cases(jobs.CountingCalls(), ["a", "b", "c"], workers=1, scheduler=None) as results:
        assert list(results) == [1, 2, 3]
