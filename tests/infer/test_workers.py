"""Threads, a real Dask cluster on loopback, and Ctrl-C."""

import os
import signal
import threading
import time

import distributed
import pytest
import xarray as xr

import pathflow_bayes as pf
from pathflow_bayes.parallel import map_tasks

CHAIN = pf.Pathway.parse("A -> B -> C -> D -> E")


def posterior(workers, cells=300):
    model = pf.Model(CHAIN, pf.simulate(CHAIN, cells, seed=1), parent_noise=0)
    return model.fit(400, 2, seed=5, workers=workers, progress=False).idata["posterior"]


@pytest.fixture(scope="module")
def local():
    return posterior(1)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_any_number_of_threads_gives_the_same_draws(local):
    xr.testing.assert_identical(posterior(3), local)


def test_tasks_within_tasks_keep_to_the_callers_threads():
    def inner(_):
        return set(map_tasks(lambda _: threading.get_ident(), range(8), 4))

    assert map_tasks(inner, range(2), 1) == [{threading.get_ident()}] * 2


def test_a_cluster_gives_the_same_draws_though_a_worker_is_killed(local, client):
    killed = []

    def kill_a_busy_worker():
        pids = client.run(os.getpid)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            time.sleep(0.02)
        os.kill(pids[busy[0]], signal.SIGKILL)
        killed.append(pids[busy[0]])

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    xr.testing.assert_identical(posterior(client), local)
    assert killed and killed[0] not in client.run(os.getpid).values()
    xr.testing.assert_identical(posterior(client), local)


def test_an_error_on_a_worker_reaches_the_caller(client):
    for workers in (2, client):
        with pytest.raises(ValueError, match="invalid literal"):
            map_tasks(int, ["1", "x", "3"], workers)


def test_ctrl_c_ends_a_fit_and_leaves_no_workers(request):
    # A job that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def sampling():
        return [thread for thread in threading.enumerate() if thread.name.startswith("pathflow")]

    def press_ctrl_c():
        while len(sampling()) < 2:
            time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    model = pf.Model(CHAIN, pf.simulate(CHAIN, 50_000, seed=1), parent_noise=0)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        # Hours of work, were it not stopped.
        model.fit(250_000, 4, workers=2, progress=False)
    assert not sampling()
