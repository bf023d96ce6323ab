"""Beam 4 and 64 draws after few-shot prompts, against `generate`, CTranslate2's generator and llama.cpp, in float32."""

import importlib.util
import json
import shutil
import subprocess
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
        if shutil.which("llama-batched-bench") and importlib.util.find_spec("gguf"):
            rivals["llama.cpp"] = _with_llama_cpp(folder, tokenizer, examples, f"{scratch}/model.gguf")
        for searches, count in (dict(beams=(BEAM,)), 8), (dict(draws=(DRAWS,)), 1):
            print(
                f"{MODEL}: {searches} for {count} lines, after {len(tokenizer(examples).input_ids)} tokens of examples"
            )
            job = folder, examples, threads, lines[:count], searches, None, TOKENS
            ours = min(contender.search(*job)[1] for _ in range(2))
            show("seconds", f"{ours:.1f}")
            for name, seconds_for in rivals.items():
                theirs = seconds_for(lines[:count], "draws" in searches)
                show(f"times faster than {name}", f"{theirs / ours:.2f}")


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
            for size in (len(lines),) * 2
        )

    return seconds_for


def _with_llama_cpp(folder, tokenizer, examples, converted):
    """Its own benchmark, which feeds arbitrary tokens and draws none, and so flatters it a little."""
    import gguf

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(converted, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    def seconds_for(lines, draws):
        """The examples count once, as its server would keep them. Beams count as so many rows that never branch."""
        prompt = len(tokenizer(examples).input_ids) + sum(len(tokenizer(line).input_ids) for line in lines)
        rows, rounds = (DRAWS, len(lines)) if draws else (BEAM * len(lines), 1)
        flags = f"-m {converted} -t {torch.get_num_threads()} -c 4096 -ctk f32 -ctv f32 -kvu -pps --output-format jsonl"
        flags += f" -npp {prompt} -ntg {TOKENS - 1} -npl {rows}"
        done = subprocess.run(["llama-batched-bench", *flags.split()], check=True, capture_output=True, text=True)
        seconds = json.loads(done.stdout.strip().splitlines()[-1])
        return seconds["t_pp"] + rounds * seconds["t_tg"]

    return seconds_for
