"""Runs each program from standard input in a forked process, so that libraries load only once."""

import json
import multiprocessing
import os
import sys
import tempfile

import contents  # noqa: F401


def run(program, arguments, folder, home, outputs):
    for number, file in enumerate(outputs, 1):
        os.dup2(file.fileno(), number)
    os.chdir(folder)
    os.environ["VISIONAIR_HOME"] = home
    sys.argv = ["visionair", *arguments]
    exec(program, {})


for line in sys.stdin:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        job = *json.loads(line), (stdout, stderr)
        child = multiprocessing.get_context("fork").Process(target=run, args=job)
        child.start()
        child.join()
        result = {"status": child.exitcode}
        for name, file in (("stdout", stdout), ("stderr", stderr)):
            file.seek(0)
            result[name] = file.read().decode()
    print(json.dumps(result), flush=True)
