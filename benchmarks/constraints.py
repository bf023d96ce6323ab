"""What a constraint costs for each row, and all labels' probabilities against teacher forcing.

python -m benchmarks.constraints rows --source newstest2019.en
python -m benchmarks.constraints labels --model google/flan-t5-small --prompt "" \\
    --source runs/banking77-texts/with-options.txt --choices runs/banking77-texts/labels.txt
"""

import argparse
from statistics import fmean

import torch
import transformers

from benchmarks.speed.subjects import load_subject, read_lines
from benchmarks.speed.timing import ratios, show, spread, timed
from distsearch.records import Decoding, Tuning

PATTERNS = {"a term": ".* die .*", "few tokens": r"(Die|Der|Das)( (der|die|das|und|in|von|ist|nicht|zu|den)){5,20}\."}


def rows(subject, options):
    print(f"{subject.name}: exact 100 with a budget of 1,000 on {options.sentences} sentences")
    engines = {name: subject.engine(pattern=pattern) for name, pattern in ({"free": None} | PATTERNS).items()}
    tasks, rates = subject.tasks(options.sentences, exact=100, budget=1000), {name: [] for name in engines}
    for _ in range(options.rounds):
        for name, engine in engines.items():
            before = engine.counters.rows
            _, seconds = timed(lambda engine=engine: list(engine.run(tasks)))
            rates[name].append((engine.counters.rows - before) / seconds)
    show("rows a second without a constraint", spread(rates["free"], ",.0f"))
    for name in PATTERNS:
        show(f"share of that, with a pattern of {name}", spread(ratios(rates[name], rates["free"]), ".0%"))


def teacher_forced(subject, labels, batch_size):
    """A function from a source to its labels' logprobs. It encodes the source once, and batches labels by length."""
    ids = sorted(map(torch.tensor, subject.tokenizer(text_target=labels)["input_ids"]), key=len)
    parts = (ids[start : start + batch_size] for start in range(0, len(ids), batch_size))
    batches = [torch.nn.utils.rnn.pad_sequence(part, True, -100).to(subject.model.device) for part in parts]

    @torch.inference_mode()
    def logprobs(source):
        inputs = subject.tokenizer(subject.decoding.prompt + source, return_tensors="pt").to(subject.model.device)
        encoded, found = subject.model.get_encoder()(**inputs).last_hidden_state, []
        for batch in batches:
            shifted = subject.model.prepare_decoder_input_ids_from_labels(batch)
            # One row of encoder outputs serves the whole batch, so its keys and values are computed once.
            logits = subject.model(encoder_outputs=(encoded,), decoder_input_ids=shifted, use_cache=False).logits
            found.append(-torch.nn.functional.cross_entropy(logits.transpose(1, 2), batch, reduction="none").sum(1))
        return torch.cat(found)

    return logprobs


def labels(subject, options):
    choices, sources = read_lines(options.choices), subject.sources[: options.sentences]
    print(f"{subject.name}: the probabilities of {len(choices)} labels for {len(sources)} sentences")
    engine, tasks = subject.engine(choices=tuple(choices)), subject.tasks(options.sentences, probability=True)
    rivals = [teacher_forced(subject, choices, batch_size) for batch_size in (20, 40, len(choices))]
    rival = min(rivals, key=lambda rival: timed(lambda: list(map(rival, sources[:3])))[1])
    ours, theirs = [], []
    for _ in range(options.rounds):
        records, seconds = timed(lambda: sorted(engine.run(tasks), key=lambda record: record.line))
        ours.append(seconds)
        forced, seconds = timed(lambda: list(map(rival, sources)))
        theirs.append(seconds)
    canonical = [float(each.exp().sum()) for each in forced]
    assert all(total <= record.mass_bound + 1e-4 for total, record in zip(canonical, records, strict=True))
    lower, upper = fmean(record.mass for record in records), fmean(record.mass_bound for record in records)
    show("mean of our bounds", f"{lower:.4f} to {upper:.4f}")
    show("mean of the canonical tokens' sum", f"{fmean(canonical):.4f}")
    show("seconds", spread(ours))
    show("times faster than teacher forcing", spread(ratios(theirs, ours), ".2f"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["rows", "labels"])
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prompt", default="translate English to German: ")
    parser.add_argument("--source", required=True)
    parser.add_argument("--choices", help="for labels: one a line")
    parser.add_argument("--sentences", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.part == "labels" and not options.choices:
        parser.error("labels needs --choices")
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    subject = load_subject(options.model, options.source, Decoding(prompt=options.prompt), Tuning())
    {"rows": rows, "labels": labels}[options.part](subject, options)


if __name__ == "__main__":
    main()
