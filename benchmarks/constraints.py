"""What constraints cost, and what terms gain. Times are processor time on one thread, with contenders taking turns.

python -m benchmarks.constraints rows --source newstest2019.en --reference newstest2019.de
python -m benchmarks.constraints setup --model FacebookAI/xlm-roberta-base --source newstest2019.en
python -m benchmarks.constraints terms --source newstest2019.en --reference newstest2019.de --sentences 200
python -m benchmarks.constraints labels --model google/flan-t5-small --prompt "" \\
    --source runs/banking77-texts/with-options.txt --choices runs/banking77-texts/labels.txt
"""

import argparse
import random
import re
import time
from dataclasses import replace
from statistics import fmean

import sacrebleu
import torch
import transformers

from benchmarks.speed.subjects import load_subject, read_lines
from benchmarks.speed.timing import ratios, show, spread
from distsearch.constraints.guides import Guides
from distsearch.models.text.spelling import spelling_of
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.records.settings import DEFAULT_MAX_LENGTH
from distsearch.search.device.masks import MaskTable, RowRule

VOCABULARY = 150_000
FEW_TOKENS = r"(Die|Der|Das)( (der|die|das|und|in|von|ist|nicht|zu|den)){5,20}\."
OPEN_SCHEMA = (
    '{"type": "object", "properties": {"topic": {"type": "string", "maxLength": 40}, '
    '"stars": {"type": "integer", "minimum": 1, "maximum": 5}}, "required": ["topic", "stars"]}'
)


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def words_of(text):
    return sorted(set(re.findall(r"[^\W\d]{4,}", text)))


def with_terms(subject, options, **searches):
    """Seeded lines, each with two words of its reference that the vocabulary can write, and those references."""
    pairs = list(zip(read_lines(options.source), read_lines(options.reference), strict=True))
    chance, tasks, references = random.Random(0), [], []
    for source, reference in chance.sample(pairs, len(pairs)):
        unknown = subject.tokenizer.unk_token_id
        words = [word for word in words_of(reference) if unknown not in subject.tokenizer(word)["input_ids"]]
        if len(words) > 1 and len(tasks) < options.sentences:
            terms = tuple(chance.sample(words, 2))
            tasks.append(Task(line=len(tasks), source=source, searches=Searches(**searches), terms=terms))
            references.append(reference)
    return tasks, references


def rows(subject, options):
    for title, searches in {"exact 10, budget 500": dict(exact=10, budget=500), "beam 10": dict(beams=10)}.items():
        print(f"{subject.name}: {title}, on {options.sentences} sentences")
        termed, _ = with_terms(subject, options, **searches)
        free = [replace(task, terms=None) for task in termed]
        contenders = {"free": ({}, free), "two terms a line": ({}, termed)}
        contenders["a pattern with each line's own word"] = (
            {"pattern": ".*{word}.*"},
            [replace(task, terms=None, fields={"word": task.terms[0]}) for task in termed],
        )
        contenders["a pattern of few tokens"] = {"pattern": FEW_TOKENS}, free
        if subject.tokenizer.unk_token_id not in subject.tokenizer("{")["input_ids"]:
            contenders["a JSON schema"] = {"json_schema": (OPEN_SCHEMA,)}, free
        rates = {name: [] for name in contenders}
        for _ in range(options.rounds):
            for name, (constraint, tasks) in contenders.items():
                engine = subject.engine(**constraint)  # a new one, so that it builds all its states again
                engine.warnings(tasks[:1])
                _, seconds = timed(lambda engine=engine, tasks=tasks: list(engine.run(tasks)))
                rates[name].append(engine.counters.rows / seconds)
        show("rows a second without a constraint", spread(rates["free"], ",.0f"))
        for name in list(contenders)[1:]:
            show(f"share of that, with {name}", spread(ratios(rates[name], rates["free"]), ".0%"))


def setup(options):
    """From a line's values to its first mask on the device. It needs no weights."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    plain = sorted(set(range(min(len(tokenizer), VOCABULARY))) - set(tokenizer.all_special_ids))
    names, start = dict(zip(plain, tokenizer.convert_ids_to_tokens(plain), strict=True)), time.process_time()
    spelling = spelling_of(tokenizer.backend_tokenizer.decode, names, [tokenizer.eos_token_id])
    _ = spelling.first_trie, spelling.later_trie
    print(f"{len(plain):,} tokens of {options.model}, read in {time.process_time() - start:.1f} s, once a process")
    sources = read_lines(options.source)[:400]
    lines = [(source, words_of(" ".join(sources[n : n + 4]))) for n, source in enumerate(sources[:100])]
    kinds = {
        "4 choices": (None, lambda source, words: {"choices": tuple(" ".join(words[n::8]) for n in range(4))}),
        "2 terms": (None, lambda source, words: {"terms": tuple(words[:2])}),
        "20 terms": (None, lambda source, words: {"terms": tuple(words[:20])}),
        "{reference}": ("{reference}", lambda source, words: {"fields": {"reference": source}}),
        ".*{word}.*": (".*{word}.*", lambda source, words: {"fields": {"word": words[len(source) % len(words)]}}),
        r"\w+ {word}": (r"\w+ {word}", lambda source, words: {"fields": {"word": words[len(source) % len(words)]}}),
    }
    for name, (pattern, own) in kinds.items():
        guides, table, times = Guides(Decoding(pattern=pattern)), MaskTable(torch.device("cpu")), []
        for source, words in lines:
            task = Task(line=1, source=source, searches=Searches(), **own(source, words))
            start = time.process_time()
            guide = guides.of_line(task, lambda _: spelling)
            table.masks([RowRule.at(guide, guide.start(), 1, DEFAULT_MAX_LENGTH)], VOCABULARY)
            times.append(1000 * (time.process_time() - start))
        show(f"milliseconds a line, for {name}", f"{fmean(times):.1f} on average; {spread(times)}")


def terms(subject, options):
    tasks, references = with_terms(subject, options, beams=10)
    print(f"{subject.name}: beam 10 on {len(tasks)} lines, with two words of the reference as terms")
    engine, longest = subject.engine(), DEFAULT_MAX_LENGTH
    for name, own in (("free", [replace(task, terms=None) for task in tasks]), ("with terms", tasks)):
        beams = sorted(engine.run(own), key=lambda record: record.line)
        best = [record.hypotheses[0] for record in beams]
        holding = sum(all(term in output.text for term in task.terms) for task, output in zip(tasks, best, strict=True))
        show(f"{name}: BLEU", f"{sacrebleu.corpus_bleu([output.text for output in best], [references]).score:.1f}")
        show(f"{name}: outputs that hold both terms", holding)
        show(f"{name}: outputs that reach max_length", sum(len(output.token_ids) == longest for output in best))
        show(f"{name}: mean states", f"{fmean(record.states for record in beams):.0f}")
    exact = Searches(exact=1, budget=options.budget)
    seeded = [replace(task, searches=exact, seeds=beams[task.line].hypotheses) for task in tasks[: options.exact_lines]]
    records = list(engine.run(seeded))
    for status in ("proven", "budget"):
        own = [record for record in records if record.status == status]
        better = sum(record.hypotheses[0].score > best[record.line].score + 1e-4 for record in own)
        show(
            f"exact 1 within {options.budget:,} states, {status}",
            f"{len(own)} of {len(records)}; {better} beat the beam",
        )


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
    parser.add_argument("part", choices=["rows", "setup", "terms", "labels"])
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prompt", default="translate English to German: ")
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference", help="for rows and terms")
    parser.add_argument("--budget", type=int, default=2000, help="for terms")
    parser.add_argument("--exact-lines", type=int, default=50, help="for terms")
    parser.add_argument("--choices", help="for labels: one a line")
    parser.add_argument("--sentences", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.part == "labels" and not options.choices:
        parser.error("labels needs --choices")
    if options.part in ("rows", "terms") and not options.reference:
        parser.error(f"{options.part} needs --reference")
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    torch.set_num_threads(1)
    if options.part == "setup":
        return setup(options)
    subject = load_subject(
        options.model, options.source, Decoding(prompt=options.prompt), Tuning(device="cpu", threads=1)
    )
    {"rows": rows, "terms": terms, "labels": labels}[options.part](subject, options)


if __name__ == "__main__":
    main()
