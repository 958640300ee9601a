"""What a caller asks of Dask for a task reaches the scheduler."""

import pytest
from distributed import LocalCluster

from seaglass_flows.dask.client import TaskClient


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "protocol": "inproc"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, resources={"GPU": 1}, **options) as cluster,
        TaskClient(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_task_gets_its_own_arguments_and_its_key(client):
    future = client.submit(int, "11", base=2, key="three", priority=1)
    assert (future.key, future.result(10)) == ("three", 3)
    assert client.submit(int, "1").key != client.submit(int, "1").key


def test_a_task_waits_for_its_resources(client):
    too_large, fitting = (client.submit(int, "1", resources={"GPU": count}) for count in (2, 1))
    assert fitting.result(10) == 1
    assert client.cluster.scheduler.tasks[too_large.key].state == "no-worker"


def test_a_task_is_retried(client, tmp_path):
    def fail_once(path):
        if not path.exists():
            path.touch()
            raise OSError("the first time")
        return "done"

    assert client.submit(fail_once, tmp_path / "a", retries=1).result(10) == "done"
    with pytest.raises(OSError, match="first time"):
        client.submit(fail_once, tmp_path / "b").result(10)


def test_a_task_keeps_its_priority(client):
    futures = [client.submit(int, "1", priority=priority) for priority in (-5, 0, 5)]
    client.gather(futures)
    tasks = client.cluster.scheduler.tasks
    assert sorted(futures, key=lambda future: tasks[future.key].priority) == futures[::-1]
