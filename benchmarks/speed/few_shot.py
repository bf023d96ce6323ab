"""Beam 4 and 64 draws after few-shot prompts, against `generate`, CTranslate2's generator and llama.cpp, in float32."""

import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile

import torch
import transformers

from benchmarks.speed import contender
from benchmarks.speed.prompts import MODEL
from benchmarks.speed.timing import show, timed

SHOTS, TOKENS, BEAM, DRAWS = 5, 16, 4, 64  # the model seldom stops so soon, so all write as many tokens


def compare(sentences):
    from distsearch.runs.checkpoints import fetch_model

    folder, threads = fetch_model(MODEL).folder, torch.get_num_threads()
    examples = "".join(f"Sentence: {each}\nFirst word: {each.split()[0]}\n\n" for each in sentences[:SHOTS])
    lines = [f"Sentence: {each}\nFirst word:" for each in sentences[SHOTS:]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with tempfile.TemporaryDirectory() as scratch:
        rivals = {"transformers.generate": _with_generate(folder, tokenizer, examples)}
        if importlib.util.find_spec("ctranslate2"):
            rivals["CTranslate2"] = _with_ctranslate2(folder, tokenizer, examples, f"{scratch}/ct2")
        if shutil.which("llama-batched"):
            rivals["llama.cpp"] = _with_llama_cpp(folder, examples, f"{scratch}/model.gguf")
        for searches, count in (dict(beams=(BEAM,)), 16), (dict(draws=(DRAWS,)), 2):
            print(
                f"{MODEL}: {searches} for {count} lines, after {len(tokenizer(examples).input_ids)} tokens of examples"
            )
            job = folder, examples, threads, lines[:count], searches, None, TOKENS
            ours = min(contender.search(*job)[1] for _ in range(2))
            show("seconds", f"{ours:.1f}")
            for name, seconds_for in rivals.items():
                theirs = seconds_for(lines[:count], "draws" in searches)
                show(f"times faster than {name}", f"{theirs / ours:.2f}" if theirs else "it has no beam search")


def _with_generate(folder, tokenizer, examples):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def seconds_for(lines, draws):
        """It reads a prompt again for each beam and draw, so one line fills a batch."""
        how = dict(do_sample=True, top_k=0, num_return_sequences=DRAWS) if draws else dict(num_beams=BEAM)
        size = 1 if draws else 4
        prompts = [[examples + line for line in lines[start : start + size]] for start in range(0, len(lines), size)]
        batches = [tokenizer(each, padding=True, padding_side="left", return_tensors="pt") for each in prompts]
        return timed(lambda: [model.generate(**batch, max_new_tokens=TOKENS, **how) for batch in batches])[1]

    return seconds_for


def _with_ctranslate2(folder, tokenizer, examples, converted):
    import ctranslate2

    ctranslate2.converters.TransformersConverter(str(folder)).convert(converted)
    generator = ctranslate2.Generator(converted, compute_type="float32", intra_threads=torch.get_num_threads())

    def seconds_for(lines, draws):
        """It keeps the examples' keys and values from its first call on."""
        how = dict(sampling_topk=0, num_hypotheses=DRAWS) if draws else dict(beam_size=BEAM, length_penalty=0)
        how |= dict(static_prompt=tokenizer.tokenize(examples), max_length=TOKENS, include_prompt_in_result=False)
        tokens = list(map(tokenizer.tokenize, lines))
        return min(
            timed(lambda size=size: generator.generate_batch(tokens, max_batch_size=size, **how))[1]
            for size in (1, len(lines))
        )

    return seconds_for


def _with_llama_cpp(folder, examples, converted):
    convert = [
        sys.executable,
        shutil.which("convert_hf_to_gguf.py"),
        folder,
        "--outtype",
        "f32",
        "--outfile",
        converted,
    ]
    subprocess.run(convert, check=True, capture_output=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def seconds_of(prompt):
        """Its own clock for the prompt and the draws, without loading. Its keys and values have 16 bits."""
        length = len(tokenizer(prompt).input_ids) + TOKENS
        flags = f"-m {converted} -np {DRAWS} -n {length} -t {torch.get_num_threads()} -kvu --top-k 0 --top-p 1 --temp 1"
        log = subprocess.run(["llama-batched", *flags.split(), "-p", prompt], check=True, capture_output=True).stderr
        return float(re.search(rb"decoded \d+ tokens in ([\d.]+) s", log)[1])

    return lambda lines, draws: sum(seconds_of(examples + line) for line in lines) if draws else None
