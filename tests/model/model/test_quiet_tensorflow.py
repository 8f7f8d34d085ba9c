import os
from concurrent.futures import ThreadPoolExecutor
from threading import Event


def test_output_comes_back_after_two_threads_have_silenced_it(capfd):
    from visionair_model.model.quiet_tensorflow import silenced

    second_entered, first_left = Event(), Event()

    def second():
        with silenced():
            second_entered.set()
            first_left.wait()

    with ThreadPoolExecutor(1) as thread:
        with silenced():
            done = thread.submit(second)
            os.write(1, b"hidden")
            second_entered.wait(0.1)  # It gets in only if the two can overlap.
        first_left.set()
        done.result()
    os.write(1, b"out")
    os.write(2, b"err")
    assert capfd.readouterr() == ("out", "err")
