"""A five-shot task with four options, against the harness's own `hf` backend. Processor time on one thread.

python -m benchmarks.harness --questions banking77/test.csv
"""

import argparse
import csv
import random
import time
from pathlib import Path

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

import distsearch
from benchmarks.speed.timing import ratios, show, spread


def requests_of(path, count):
    """Each question has shots of its own, as in the harness by default, so questions share no prompt."""
    with Path(path).open(newline="") as file:
        rows = [(row["text"].strip(), row["category"].replace("_", " ")) for row in csv.DictReader(file)]
    chance, labels, pairs = random.Random(0), sorted({label for _, label in rows}), []
    for question, answer in chance.sample(rows, count):
        shots = "".join(f"Question: {text}\nIntent: {label}\n\n" for text, label in chance.sample(rows, 5))
        options = [answer, *chance.sample([label for label in labels if label != answer], 3)]
        pairs += [(f"{shots}Question: {question}\nIntent:", f" {option}") for option in options]
    return [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]


def timed(model, requests):
    start = time.process_time()
    return model.loglikelihood(requests, disable_tqdm=True), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", required=True, help="a CSV table with the columns text and category")
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(1)
    requests = requests_of(options.questions, options.count)
    ours, theirs = (
        distsearch.harness_model(options.model, device="cpu", threads=1),
        HFLM(options.model, device="cpu", dtype="float32"),
    )
    seconds = {}
    for theirs.batch_size_per_gpu in (1, 4, 16):
        seconds[theirs.batch_size_per_gpu] = timed(theirs, requests[:16])[1]
    theirs.batch_size_per_gpu = min(seconds, key=seconds.get)
    rounds = [(timed(ours, requests), timed(theirs, requests)) for _ in range(options.rounds)]
    pairs = list(zip(rounds[0][0][0], rounds[0][1][0], strict=True))
    print(f"{options.model}: {options.count} questions; hf is fastest with batches of {theirs.batch_size_per_gpu}")
    show("largest difference in logprob", f"{max(abs(one[0] - other[0]) for one, other in pairs):.1e}")
    show("options that differ on being greedy", sum(one[1] != other[1] for one, other in pairs))
    show("times as fast as hf", spread(ratios([each[1][1] for each in rounds], [each[0][1] for each in rounds])))


if __name__ == "__main__":
    main()
