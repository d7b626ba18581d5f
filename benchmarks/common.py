"""Timing and record keeping, for both environments."""

import json
import os
import re
import subprocess
import sys
import time
import timeit
from pathlib import Path

import pandas as pd

OUTPUT = Path("output")
PEERS = Path(os.environ.get("PEERS", ".peers")).resolve()


def seconds_per_call(function, budget=1.0):
    """The best of several timings that together take about `budget` seconds."""
    function()
    once = timeit.timeit(function, number=1)
    number = max(1, int(budget / 10 / once))
    repeats = max(3, min(10, int(budget / once)))
    return min(timeit.repeat(function, number=number, repeat=repeats)) / number


def read_rows(name):
    return pd.read_json(OUTPUT / f"{name}.jsonl", lines=True)


def collect(name, seeds, measure):
    """One row per seed, kept in a file so that an interrupted study goes on where it stopped."""
    path = OUTPUT / f"{name}.jsonl"
    OUTPUT.mkdir(exist_ok=True)
    done = set(read_rows(name)["seed"]) if path.exists() and path.stat().st_size else set()
    with path.open("a", buffering=1) as file:
        for seed in seeds:
            if seed not in done:
                print(json.dumps({"seed": seed, **measure(seed)}), file=file)
    return read_rows(name).drop_duplicates("seed").set_index("seed").loc[list(seeds)]


def ask_peers(module, *arguments):
    """Run a module in the peers' environment, and return the JSON on its last line."""
    command = ["micromamba", "run", "-p", PEERS, "python", "-m", f"benchmarks.peers.{module}"]
    run = subprocess.run([*command, *map(str, arguments)], check=True, stdout=subprocess.PIPE)
    return json.loads(run.stdout.splitlines()[-1])


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def peak_megabytes():
    """The most memory that this process has held since the last call. Needs Linux."""
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def ask_new_process(*arguments, **environment):
    """Run this environment's Python, and return the JSON on its last line."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    run = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment)
    return json.loads(run.stdout.splitlines()[-1])


def run_parts(*parts):
    """Print the table of each part that the command line names, or of all."""
    named = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or named:
        print(f"\n{named[name].__doc__}\n{named[name]().to_string()}", flush=True)
