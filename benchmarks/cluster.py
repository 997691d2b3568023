"""A study of half a minute on a Dask cluster, against threads on the same cores."""

import os
import time

from distributed import Client, LocalCluster, get_task_stream
from timing import compare, duration, heading

import karmed as ka


def main():
    cores, policy = os.cpu_count(), ka.EpsilonGreedy(0.1)

    def study(runs, steps=1000, **options):
        return ka.simulate(policy, steps=steps, runs=runs, seed=0, progress=False, **options)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=cores, **options) as cluster, Client(cluster) as client:
        heading("Dask")
        runs = iter([10**4] * 2 + [3 * 10**6 * cores] * 2)  # A short turn to warm up.
        remote, local = lambda: study(next(runs), executor=client), lambda: study(next(runs))
        compare(f"{3 * cores}·10⁹ steps", remote, "threads", local, repeats=1)
        # This process holds the client and the scheduler, which is what limits a large cluster.
        start = time.process_time()
        with get_task_stream(client) as stream:
            study(500_000, executor=client)
        cost = (time.process_time() - start) / len(stream.data)
        print(f"| The client's and scheduler's time for a task | {duration(cost)} | | | |")
