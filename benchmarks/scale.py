"""How the driver and the reducer scale, with engines that only sleep.

python -m benchmarks.scale busy [--workers 64]    share of the time that workers have work, while some is queued
python -m benchmarks.scale split [--workers 64]   their speed on one sentence, against one worker's
python -m benchmarks.scale sweep [--workers 64]   share of the time that they have work, up to the very end
python -m benchmarks.scale growth                 time and memory at 10,000 and 100,000 sentences
"""

import argparse
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from distsearch.runs.job import load_job
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage
from tests.services import Child, eventually, quiet_environment
from tests.synthetic import SECONDS_A_STATE, Sleepers, heavy_tailed_seconds, read_journal

BEAMS = "1,4,10"


def start(folder, costs, *flags, beams=BEAMS, **variables):
    folder.mkdir(exist_ok=True)
    (folder / "source.txt").write_text("".join(f"{cost}\n" for cost in costs))
    command = [sys.executable, "-m", "tests.synthetic", "run", "--model=sleeper", "--source=source.txt", "--output=run"]
    command += [f"--beams={beams}"] * bool(beams) + ["--exact=1", *flags]
    return Child(command, quiet_environment(folder / "home") | variables, folder / "log", cwd=folder)


def busy(folder, workers, seconds):
    """Each worker holds one sentence at a time, so every wait for the driver counts as idle."""
    costs, journal = heavy_tailed_seconds(100_000, typical=1.0, longest=60), folder / "journal"
    with start(folder, costs, f"--workers={workers}", SYNTHETIC_SEATS="1", SYNTHETIC_JOURNAL=str(journal)) as driver:
        while len(read_journal(journal, "load")) < workers:
            assert driver.process.poll() is None, driver.output
            time.sleep(2)
        began = time.time()
        load = psutil.cpu_percent(seconds)
        driver.process.send_signal(signal.SIGINT)
        driver.process.wait()
    spans = [(when, when + costs[int(words[1]) - 1]) for when, _, words in read_journal(journal, "add")]
    overlaps = [overlap for a, b in spans if (overlap := min(b, began + seconds) - max(a, began)) > 0]
    ranked = sorted(costs)
    print(f"the machine's cores were {load:.0f}% in use")
    print(f"costs: median {ranked[len(costs) // 2]} s, 99th percentile {ranked[len(costs) * 99 // 100]} s")
    print(
        f"{workers} workers, {len(overlaps):,} sentences in {seconds} s: {sum(overlaps) / workers / seconds:.1%} busy"
    )


def timeline(folder, workers, sources):
    """The seconds from the moment that all workers are up to the end, and the share of them that workers had work."""
    journal = folder / "journal"
    variables = {"SYNTHETIC_SEATS": "2", "SYNTHETIC_JOURNAL": str(journal)}
    (wait := folder / "journal.wait").touch()
    with start(folder, sources, f"--workers={workers}", "--budget=100000000", beams=None, **variables) as driver:
        while len(read_journal(journal, "load")) < workers:
            assert driver.process.poll() is None, driver.output
            time.sleep(2)
        wait.unlink()
        began = time.time()
        assert driver.process.wait() == 0, driver.output
    for record in Run(str(folder / "run")).records(search="exact"):
        assert record.floor == record.states == round(float(record.source.split()[0]) / SECONDS_A_STATE), record
    starts, ends = ([max(when, began) for when, _, _ in read_journal(journal, event)] for event in ("busy", "idle"))
    seconds = max(ends) - began
    return seconds, (sum(ends) - sum(starts)) / workers / seconds


def split(folder, workers, seconds):
    """One worker would take exactly the sentence's seconds, or a little more."""
    taken, share = timeline(folder, workers, [f"{workers * seconds} split"])
    print(f"a sentence of {workers * seconds:,} s took {workers} workers {taken:.1f} s, with {share:.1%} of them busy")
    print(f"{workers * seconds / taken:.1f} times as fast as one")


def sweep(folder, workers, seconds):
    costs = heavy_tailed_seconds(workers * seconds // 2, typical=1.0, longest=workers * seconds)
    costs = [max(1, round(cost, 1)) for cost in costs]
    taken, share = timeline(folder, workers, [f"{cost} split" for cost in costs])
    print(f"{len(costs):,} sentences of {sum(costs):,.0f} s in all, of which the longest has {max(costs):,.0f} s")
    print(f"{workers} workers took {taken:.1f} s: {share:.1%} busy, {sum(costs) / workers / taken:.1%} of the ideal")


def measure(folder, sentences):
    figures = {}
    with start(folder, [0] * sentences, "--workers=2", SYNTHETIC_SEATS="256") as driver:
        reducer = eventually(lambda: driver.titled("ray::Reducer"))[0]
        watched = {"driver": psutil.Process(driver.process.pid), "reducer": reducer}
        while driver.process.poll() is None:
            for name, process in watched.items():
                with suppress(psutil.Error):
                    figures[f"{name} CPU s"] = sum(process.cpu_times()[:2])
                    figures[f"{name} MB"] = max(figures.get(f"{name} MB", 0), process.memory_info().rss / 2**20)
            time.sleep(0.05)
        assert driver.process.returncode == 0, driver.output
    keys = {"model": "sleeper", "source": str(folder / "source.txt"), "beams": f"{BEAMS},20", "exact": 1}
    job = load_job({"output": str(folder / "run"), "setups": {"default": keys}})
    began = time.perf_counter()
    (plan,) = Revision(job, Storage(job.output), Sleepers().identify).plans
    assert len(plan.missing) == sentences
    return figures | {"planning a further beam, s": time.perf_counter() - began}


def growth(folder):
    small, large = (measure(folder / str(sentences), sentences) for sentences in (10_000, 100_000))
    print(f"{'':28}{'10,000':>10}{'100,000':>10}{'ratio':>8}")
    for name in small:
        print(f"{name:28}{small[name]:10.2f}{large[name]:10.2f}{large[name] / small[name]:8.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["busy", "split", "sweep", "growth"])
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=25)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "growth":
            growth(Path(folder))
        else:
            measures = {"busy": busy, "split": split, "sweep": sweep}
            measures[arguments.measure](Path(folder), arguments.workers, arguments.seconds)


if __name__ == "__main__":
    main()
