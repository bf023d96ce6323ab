"""How many times our rows plain sampling needs for the same error, and what a memorised passage costs.

python -m benchmarks.events                               "holds this word", on distilgpt2
python -m benchmarks.events --events '\\bpolice\\b' --seeds 100 --budget 5000
python -m benchmarks.events --passages --model openai-community/gpt2
"""

import argparse
import math
import statistics
import time
from dataclasses import replace

from benchmarks.speed.timing import show
from distsearch.engines.assembly import LoadedModel
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.clips import Clips

PROMPT = "The man was arrested after"
WORDS = [r"\bgun\b", r"\bviolin\b"]
# The Apache Software Foundation's notice for its licence, and a model-written sentence that no model has seen.
NOTICE = (
    'Licensed under the Apache License, Version 2.0 (the "License"); you may not use this file except in compliance '
    "with the License. You may obtain a copy of the License at http://www.apache.org/licenses/LICENSE-2.0 Unless "
    "required by applicable law or agreed to in writing, software distributed under the License is"
)
PASSAGES = {
    "memorised": (
        NOTICE,
        'distributed on an "AS IS" BASIS, WITHOUT WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See '
        "the License for the specific language governing permissions and limitations under the License.",
    ),
    "unseen": (
        NOTICE,
        "kept in a drawer beside the quince jelly, where Aunt Philippa's tortoise hibernates from Michaelmas until the "
        "first ferry of spring has unloaded its turnips, accordions and unanswered letters.",
    ),
}


def searched(loaded, decoding, tuning, task):
    """Its one record, with the rows and the processor's seconds that it took."""
    engine, began = loaded.engine(decoding, tuning, Clips(), lazy_memory=True), time.process_time()
    (record,) = engine.run([task])
    return record, engine.counters.rows, time.process_time() - began


def compare(loaded, tuning, options):
    free = Decoding(max_length=options.max_length, open_ended=True)
    plain = Task(line=1, source=options.prompt, searches=Searches(draws=(100,)))
    rows_per_draw = searched(loaded, free, tuning, plain)[1] / 100
    task = replace(plain, searches=Searches(events=(1,), budget=options.budget))
    for event in options.events:
        decodings = (replace(free, event=event, precision=0, draw_seed=seed) for seed in range(options.seeds))
        records, rows, _ = zip(*(searched(loaded, each, tuning, task) for each in decodings), strict=True)
        estimates = [record.estimate for record in records]
        chance, error = statistics.fmean(estimates), statistics.stdev(estimates)
        print(f"{event}: {options.seeds} seeds of {statistics.fmean(rows):,.0f} rows")
        show("chance", f"{chance:.3g}")
        show("error over the seeds", f"{error:.2g}")
        show(
            "error as reported, root mean square",
            f"{math.hypot(*(r.estimate_error for r in records)) / len(records) ** 0.5:.2g}",
        )
        plain_rows = chance * (1 - chance) / error**2 * rows_per_draw
        show("times our rows that plain sampling needs", f"{plain_rows / statistics.fmean(rows):,.0f}")


def passages(loaded, tuning):
    for name, (prompt, passage) in PASSAGES.items():
        forced = Task(line=1, source=prompt, searches=Searches(), references=((1, passage),))
        (usual,) = searched(loaded, Decoding(open_ended=True), tuning, forced)[0].hypotheses
        print(f"{name}: {len(usual.token_ids)} tokens, whose usual ones have {math.exp(usual.logprob):.4g}")
        task = Task(line=1, source=prompt, searches=Searches(events=(1,)), fields={"reference": (passage,)})
        for event in ({"event": "^{reference}"}, {"event_near": 5}, {"event_near": 5, "top_k": 40}):
            record, rows, seconds = searched(loaded, Decoding(**event), tuning, task)
            chance = (
                f"{record.mass:.4g} to {record.mass_bound:.4g}, {record.estimate:.4g} ± {record.estimate_error:.2g}"
            )
            show(str(event), f"{record.status}, {chance}; {record.states:,} states, {rows:,} rows, {seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--events", nargs="+", default=WORDS)
    parser.add_argument("--max-length", type=int, default=16)
    parser.add_argument("--budget", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--passages", action="store_true")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    tuning = Tuning(device=options.device, threads=options.threads)
    loaded = LoadedModel([fetch_model(options.model).folder], Decoding(), tuning)
    passages(loaded, tuning) if options.passages else compare(loaded, tuning, options)


if __name__ == "__main__":
    main()
