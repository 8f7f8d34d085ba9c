import subprocess
import sys
import threading

import pytest

from visionair_model.errors import InputError
from visionair_model.storage.private_files import held, is_held

HOLDER = """
import pathlib, sys
from visionair_model.storage.private_files import held
with held(pathlib.Path(sys.argv[1]), ""):
    print(flush=True)
    input()
"""


def test_a_lock_keeps_others_out_until_its_process_is_killed(tmp_path):
    lock = tmp_path / "a.lock"
    command = [sys.executable, "-c", HOLDER, lock]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert is_held(lock)
        with pytest.raises(InputError, match="busy"), held(lock, "busy"):
            pass
        holder.kill()
    assert not is_held(lock)


def test_only_holding_leaves_a_file_and_it_is_empty(tmp_path):
    lock = tmp_path / "a.lock"
    assert not is_held(lock)
    assert not lock.exists()
    with held(lock, ""):
        assert is_held(lock)
    assert not is_held(lock)
    assert lock.read_bytes() == b""


def test_checks_never_keep_a_holder_out(tmp_path):
    (lock := tmp_path / "a.lock").touch()
    done = threading.Event()

    def check():
        while not done.wait(0.0001):
            is_held(lock)

    (checker := threading.Thread(target=check)).start()
    try:
        for _ in range(20):
            with held(lock, "a check kept it out"):
                assert is_held(lock)
            done.wait(0.002)
    finally:
        done.set()
        checker.join()
