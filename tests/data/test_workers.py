import os

import loky

from visionair_data.workers import in_parallel
from visionair_model.progress import no_progress


def test_jobs_run_in_other_processes_and_come_back_in_order(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    found = in_parallel(lambda job: (job, os.getpid()), range(50), "", no_progress, batch=3)
    jobs, processes = zip(*found, strict=True)
    assert jobs == tuple(range(50))
    assert os.getpid() not in processes
