"""The same calls give the same results on one worker, on threads and on a Dask cluster."""

import os
import re
import signal
import subprocess
import sys
import time
from threading import Event, Thread

import joblib
import numpy as np
import pytest

import workbench as wb
from tests import planted
from workbench._utils.tasks import Monitor, TaskCancelledError, check_cancelled, run_tasks, use_monitor


def compute_results(logs):
    sessions = planted.make_mixture().sample(600, 10)
    model, counts = wb.MarkovMixture(3, n_init=3).fit(sessions), sessions.counts()
    profiles = wb.select_profiles(counts, range(2, 5))
    return [
        model.transitions_,
        wb.HiddenMarkovMixture(2, 2, n_init=2, tol=1e-3).fit(sessions).emissions_,
        wb.MarkovMixture(2, unit="visitors").fit(sessions, sample_weight=np.arange(600) % 3).transitions_,
        wb.select_clusters(sessions, range(1, 5)).table,
        wb.validate_clusters(model, sessions, 0.05, n_null=29).null,
        wb.cluster_stability(model, sessions, 3).table["stability"],
        wb.map_uncertainty(model, sessions, 3).tables,
        wb.validate_clusters(model, sessions, 0.5, n_null=1).memory.table,
        wb.select_order(sessions, [1, 2]).table,
        wb.find_segments(sessions).tried,
        wb.select_clusters(planted.make_mixture().sample(7000, 30), range(1, 6), unordered=False).table,
        profiles.table,
        wb.one_taste_p_value(profiles.models[3], wb.filter_users(counts), sessions, n_null=9),
        wb.profile_stability(profiles.models[3], counts, 3).table["stability"],
        *compute_analytics(logs),
    ]


def compute_analytics(logs):
    shop = wb.sessionize(wb.read_log(logs), goals={"order": "/thanks"})
    result = wb.findings(shop)
    assert len(result.table)
    report = wb.report(shop, logs[0].with_name("report.html")).read_text("utf-8")
    return [
        shop.codes,
        wb.compare(shop, "device").table.to_csv(),
        wb.compare(shop).table.to_csv(),
        wb.funnel(shop, wb.usual_steps(shop, "order"), by="source").to_csv(),
        result.table.to_csv(),
        re.sub(r"written<.*UTC", "", report),  # It says when it was written.
    ]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")
    return [wb.example_log(directory / f"{n}.log", 200, random_state=n) for n in range(3)]


@pytest.fixture(scope="module")
def serial(logs):
    with joblib.parallel_config(backend="sequential"):
        return compute_results(logs)


def test_threads_give_serial_results(logs, serial):
    with joblib.parallel_config(backend="threading", n_jobs=3):
        np.testing.assert_equal(list(map(np.asarray, compute_results(logs))), list(map(np.asarray, serial)))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_dask_gives_serial_results_after_worker_failure(logs, serial, monkeypatch):
    monkeypatch.setattr("workbench.io.logs.blocks.BLOCK_SIZE", 1_000_000)  # So that the workers parse.
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers, killed = client.run(os.getpid), []

        def kill_busy_worker():
            for _ in range(6000):
                if busy := [worker for worker, tasks in client.processing().items() if tasks]:
                    os.kill(workers[busy[0]], getattr(signal, "SIGKILL", signal.SIGTERM))
                    return killed.append(busy[0])
                time.sleep(0.01)
            return None

        with joblib.parallel_config(backend="dask"):
            assert set(run_tasks(lambda _: os.getpid(), range(8), "")) <= set(workers.values())
            killer = Thread(target=kill_busy_worker)
            killer.start()
            after_failure = compute_results(logs)
            killer.join()
    assert killed
    np.testing.assert_equal(list(map(np.asarray, after_failure)), list(map(np.asarray, serial)))


def test_monitor_receives_progress_and_cancels_tasks():
    reports, cancel_event = [], Event()
    with use_monitor(Monitor(cancel_event, lambda *report: reports.append(report))):
        assert run_tasks(abs, [-1, -2], "work") == [1, 2]
        assert reports == [("work", 0), ("work", 0.5)]
        with pytest.raises(TaskCancelledError):
            run_tasks(lambda _: (cancel_event.set(), check_cancelled()), range(4), "work")


def test_fit_succeeds_after_interrupted_fit():
    code = """if True:
        import _thread, threading
        import workbench as wb
        sessions = wb.datasets.simulate_msnbc(20_000)
        threading.Timer(0.5, _thread.interrupt_main).start()
        try:
            wb.MarkovMixture(9, n_init=100_000).fit(sessions)
        except KeyboardInterrupt:
            print(len(wb.MarkovMixture(2).fit(sessions).weights_))
    """
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120).stdout
        == "2\n"
    )
