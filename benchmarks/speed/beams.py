"""One beam size or a sweep, against `transformers.generate` and CTranslate2, each batched at its best."""

import importlib.util
import tempfile
from dataclasses import replace

import torch
import transformers

from benchmarks.speed.timing import ratios, show, spread, timed

SIZES = (1, 2, 4, 10, 20, 50, 100)


class Rival:
    """The first round tries each batch size for each beam size. Later rounds use the fastest."""

    def __init__(self, decode, sources, sizes, rows):
        self.decode = decode
        self.sources = sorted(sources, key=len)
        self.batch_sizes = {size: {min(len(sources), max(1, count // size)) for count in rows} for size in sizes}

    def sweep_seconds(self):
        total = 0.0
        for size, choices in self.batch_sizes.items():
            seconds, best = min((self.seconds(size, batch_size), batch_size) for batch_size in choices)
            self.batch_sizes[size] = {best}
            total += seconds
        return total

    def seconds(self, size, batch_size):
        batches = [self.sources[start : start + batch_size] for start in range(0, len(self.sources), batch_size)]
        return timed(lambda: [self.decode(batch, size) for batch in batches])[1]


def with_generate(subject, max_length):
    model, saved = subject.model, subject.model.generation_config
    ids = {name: getattr(saved, name) for name in ("eos_token_id", "pad_token_id", "decoder_start_token_id")}
    side = "right" if model.config.is_encoder_decoder else "left"

    def decode(batch, size):
        rows = [torch.tensor(source) for source in batch]
        inputs = torch.nn.utils.rnn.pad_sequence(rows, True, -1, side).to(model.device)
        beams = dict(num_return_sequences=size, length_penalty=0.0, early_stopping="never") if size > 1 else {}
        settings = transformers.GenerationConfig(num_beams=size, max_new_tokens=max_length, **ids, **beams)
        return model.generate(input_ids=inputs.clamp(min=0), attention_mask=inputs >= 0, generation_config=settings)

    return decode


def with_ctranslate2(subject, max_length):
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(str(subject.folder)).convert(folder, force=True)
        device, threads = subject.model.device.type, torch.get_num_threads()
        translator = ctranslate2.Translator(folder, device, compute_type="float32", intra_threads=threads)

    def decode(batch, size):
        tokens = [subject.tokenizer.convert_ids_to_tokens(source) for source in batch]
        lengths = dict(length_penalty=0, min_decoding_length=0, max_decoding_length=max_length)
        return translator.translate_batch(tokens, beam_size=size, num_hypotheses=size, **lengths)

    return decode


def compare(subject, sizes, sentences, rounds, generate=True):
    print(f"{subject.name}: beams {sizes} on {sentences} sentences")
    max_length = 256 if subject.folder else 32  # random weights never end an output
    engine, tasks = subject.engine(max_length=max_length), subject.tasks(sentences, beams=sizes)
    codec = subject.checkpoint.bind(subject.decoding).codec
    contexts = [codec.encode_source(task.source) for task in tasks]
    sources = [context.encoder_ids or context.decoder_ids for context in contexts]
    rows = (1024, 8192) if subject.model.device.type == "cuda" else (100, 400) if len(sizes) > 1 else (32, 64, 128, 256)
    rivals = {}
    if generate:
        rivals["transformers.generate"] = Rival(with_generate(subject, max_length), sources, sizes, rows)
    if importlib.util.find_spec("ctranslate2") and subject.folder and subject.model.config.is_encoder_decoder:
        rivals["CTranslate2"] = Rival(with_ctranslate2(subject, max_length), sources, sizes, rows)
    else:
        show("CTranslate2", "not run: it needs its package and a real sequence-to-sequence checkpoint")

    ours, theirs = [], {name: [] for name in rivals}
    for _ in range(rounds):
        ours.append(timed(lambda: list(engine.run(tasks)))[1])
        for name, rival in rivals.items():
            theirs[name].append(rival.sweep_seconds())
    show("seconds", spread(ours))
    for name, seconds in theirs.items():
        show(f"times faster than {name}", spread(ratios(seconds, ours)))


def usual(subject, sentences):
    print(f"{subject.name}: beams (1, 4) on {sentences} sentences")
    engine = subject.engine(max_length=256 if subject.folder else 32)
    tasks = subject.tasks(sentences, beams=(1, 4))
    list(engine.run(tasks))  # a GPU captures its graphs in the first round
    before = replace(engine.counters)
    seconds = timed(lambda: list(engine.run(tasks)))[1]
    rows = engine.counters.rows - before.rows
    show("rows a second, encoding included", f"{rows / seconds:,.0f}")
    show("batch fill", f"{rows / (engine.counters.offered_rows - before.offered_rows):.0%}")
