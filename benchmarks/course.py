"""What a student's session takes: each notebook's time on one core, and the memory of four notebooks left open.

Run as `python benchmarks/course.py`, on Linux.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import browser

LEFT_OPEN = (0, 3, 8, 4)  # the tour and the three largest lessons, with the one that peaks highest last
SETTLING_MS = 15_000  # for a Lab to compute its other positions


def seconds_on_one_core(notebook):
    """With an empty disk cache, and from starting the kernel."""
    core = {min(os.sched_getaffinity(0))}
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "jupyter", "execute", notebook],
            env=os.environ | {"FXPLAB_CACHE": cache},
            preexec_fn=lambda: os.sched_setaffinity(0, core),
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - started


def megabytes(server):
    """Of a process and all that it started. A page that several of them share counts once, as in a container."""
    total = 0
    for process in [server, *server.children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total // 10**6


def report_memory(folder, notebooks):
    with browser.chromium() as chromium, browser.jupyterlab(folder) as server:
        process, readings, finished = psutil.Process(server.process.pid), [], threading.Event()

        def watch():
            while not finished.wait(0.1):
                readings.append(megabytes(process))

        threading.Thread(target=watch, daemon=True).start()
        for number, notebook in enumerate(notebooks):
            with browser.page_of(chromium, server, f"lab/workspaces/{number}/tree/{notebook.name}") as page:
                browser.wait_for_kernel(page)
                browser.command(page, "notebook:run-all-cells")
                page.wait_for_timeout(2000)
                browser.in_kernel(page, "None")  # which waits its turn behind the cells
                page.wait_for_timeout(SETTLING_MS)
                print(f"with {notebook.name}: {readings[-1]} MB, and at most {max(readings)} MB so far")
        finished.set()


def main():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "fxplab", "notebooks", folder, "--solutions"], check=True)
        notebooks = sorted(Path(folder).glob("*.ipynb"))
        for notebook in notebooks:
            print(f"{notebook.name}: {seconds_on_one_core(notebook):.0f} s")
        report_memory(folder, [notebooks[number] for number in LEFT_OPEN])


if __name__ == "__main__":
    main()
