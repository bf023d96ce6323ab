"""Draws against `transformers.generate`, which samples at its best batch size.

python -m benchmarks.draws --source newstest2019.en
python -m benchmarks.draws --model random:t5-small             with no data, network or Ray
"""

import argparse
from dataclasses import replace

import torch
import transformers

from benchmarks.speed.subjects import RANDOM, load_subject
from benchmarks.speed.timing import ratios, show, spread, timed
from distsearch.records import Decoding, Tuning


def with_generate(subject, tasks, draws, max_length):
    """A function from a batch size to the number of tokens drawn. Each source is encoded once for each batch."""
    model, saved = subject.model, subject.model.generation_config
    ids = {name: getattr(saved, name) for name in ("eos_token_id", "pad_token_id", "decoder_start_token_id")}
    rules = dict(do_sample=True, top_k=0, epsilon_cutoff=subject.decoding.epsilon, max_new_tokens=max_length)
    codec, seq2seq = subject.checkpoint.bind(subject.decoding).codec, model.config.is_encoder_decoder
    contexts = [codec.encode_source(task.source) for task in tasks]
    sources = sorted((torch.tensor(each.encoder_ids or each.decoder_ids) for each in contexts), key=len)

    def sample(rows):
        tokens, together, each = 0, max(1, rows // draws), min(rows, draws)
        for start in range(0, len(sources), together):
            batch = sources[start : start + together]
            inputs = torch.nn.utils.rnn.pad_sequence(batch, True, -1, "right" if seq2seq else "left").to(model.device)
            for done in range(0, draws, each):
                settings = transformers.GenerationConfig(num_return_sequences=min(each, draws - done), **rules, **ids)
                outputs = model.generate(inputs.clamp(min=0), attention_mask=inputs >= 0, generation_config=settings)
                tokens += int((outputs[:, 1 if seq2seq else inputs.shape[1] :] != ids["pad_token_id"]).sum())
        return tokens

    return sample


def compare(subject, sentences, draws, batch_sizes, rounds):
    print(f"{subject.name}: {draws} draws of {sentences} sentences, epsilon {subject.decoding.epsilon:g}")
    max_length = 256 if subject.folder else 32  # random weights never end an output
    engine, tasks = subject.engine(max_length=max_length), subject.tasks(sentences, draws=draws)
    sample, ours, theirs = with_generate(subject, tasks, draws, max_length), [], []
    if subject.model.device.type == "cuda":
        list(engine.run(tasks))  # a GPU captures its graphs in the first round
    for _ in range(rounds):
        before = replace(engine.counters)
        records, seconds = timed(lambda: list(engine.run(tasks)))
        ours.append(seconds)
        show("our seconds", f"{seconds:.1f}")
        tried = {}
        for rows in batch_sizes:
            tried[rows] = timed(lambda rows=rows: sample(rows))
            show(f"generate's seconds at a batch of {rows}", f"{tried[rows][1]:.1f}")
        batch_sizes = [min(tried, key=lambda rows: tried[rows][1])]  # later rounds use the fastest
        their_tokens, seconds = tried[batch_sizes[0]]
        theirs.append(seconds)
    tokens = sum(len(each.token_ids) * each.count for record in records for each in record.hypotheses)
    show("tokens drawn by us, and by generate", f"{tokens:,}; {their_tokens:,}")
    show("our rows for each token", f"{(engine.counters.rows - before.rows) / tokens:.2f}")
    show(f"times faster than generate at a batch of {batch_sizes[0]}", spread(ratios(theirs, ours)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prompt", default="translate English to German: ")
    parser.add_argument("--source", help="One sentence a line. Random weights need none.")
    parser.add_argument("--sentences", type=int, default=4)
    parser.add_argument("--draws", type=int, default=256)
    parser.add_argument("--epsilon", type=float, default=0.0)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 64, 128, 256], help="To try for generate.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if not (options.source or options.model.startswith(RANDOM)):
        parser.error("a real model needs --source")
    torch.manual_seed(0)
    decoding = Decoding(prompt=options.prompt, epsilon=options.epsilon)
    tuning = Tuning(device=options.device, threads=options.threads)
    subject = load_subject(options.model, options.source, decoding, tuning)
    compare(subject, options.sentences, options.draws, options.batch_sizes, options.rounds)


if __name__ == "__main__":
    main()
