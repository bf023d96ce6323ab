"""The files that are loaded are the files that are fetched and fingerprinted."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import transformers

from distsearch.records import UserError
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.model_files import TOKENIZER, matching
from tests.checkpoints import random_model, word_tokenizer
from tests.services import hub_environment, serving

HELD, NEWER = "a" * 40, "b" * 40
INDEX = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})
SMALL = {"config.json": "{}", "generation_config.json": "{}", "chat_template.jinja": "t", "bpe.codes": "c"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


@pytest.mark.parametrize(
    ("loaded", "others", "texts"),
    [
        (["model.safetensors"], ["pytorch_model.bin", "model.fp16.safetensors", "adapter_model.bin"], {}),
        (["pytorch_model.bin"], ["model.fp16.safetensors", "README.md", "checkpoint-1/model.safetensors"], {}),
        (
            ["mine/w.safetensors"],
            ["model.safetensors"],
            {"config.json": '{"transformers_weights":"mine/w.safetensors"}'},
        ),
        (["one.safetensors", "two.safetensors"], ["model-old.safetensors"], {"model.safetensors.index.json": INDEX}),
        (["model.safetensors", "adapter_config.json", "adapter_model.safetensors"], ["adapter_model.bin"], {}),
        (["model.safetensors", "dict.txt", "bpe.codes", "additional_chat_templates/tools.jinja"], [], {}),
    ],
)
def test_just_the_loaded_files_change_the_fingerprint(loaded, others, texts, tmp_path):
    model = write(tmp_path, dict.fromkeys(["config.json", *loaded, *others], "{}") | texts)
    for name in [*loaded, *others]:
        before = fetch_model(model).identity().fingerprint
        write(tmp_path, {name: "{ }"})
        assert (fetch_model(model).identity().fingerprint != before) == (name in loaded), name


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": "{}", "model.fp16.safetensors": ""}, "has no weights"),
        ({"config.json": "{}", "model.safetensors.index.json": INDEX, "one.safetensors": ""}, "two.safetensors"),
        ({"config.json": '{"transformers_weights": "../w.safetensors"}'}, "outside its folder"),
        ({"adapter_config.json": "{}", "adapter_model.safetensors": ""}, "names no base model"),
    ],
)
def test_a_folder_that_lacks_its_weights_is_refused(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        fetch_model(write(tmp_path, files))


def test_the_files_of_every_tokenizer_in_transformers_are_known():
    sources = Path(transformers.__file__).parent.glob("models/*/tokenization_*.py")
    tables = [
        table for path in sources for table in re.findall(r"VOCAB_FILES_NAMES = \{(.*?)\}", path.read_text(), re.S)
    ]
    names = {name for table in tables for name in re.findall(r':\s*"([^"]+)"', table)}
    assert len(names) > 20
    assert matching(names, TOKENIZER) == sorted(names)


def hub(files, refusals=()):
    """A mirror whose model API names a newer commit than the one it holds. It first answers `refusals` to a listing."""
    refusals = list(refusals)

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0].rstrip("/")
            tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
            tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": tags[name]} for name in files]
            pages = {f"/org/model/resolve/{at}/{name}": files[name] for at in ("main", HELD) for name in files}
            pages["/api/models/org/model/revision/main"] = json.dumps({"id": "org/model", "sha": NEWER}).encode()
            pages[f"/api/models/org/model/tree/{HELD}"] = json.dumps(tree).encode()
            status = refusals.pop() if refusals and "/tree/" in path else 200 if path in pages else 404
            if not status:
                return None  # the connection is lost
            body = pages[path] if status == 200 else b""
            headers = {"X-Repo-Commit": HELD, "ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
            self.send_response(status)
            for header in (headers | ({"X-Error-Code": "EntryNotFound"} if status == 404 else {})).items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    return serving(Hub)


def fetched(environment, patience=30):
    """The commit and the files that a new process gets, or its error."""
    program = (
        "from distsearch.runs.checkpoints import fetch_model;"
        f"model = fetch_model('org/model', patience={patience});"
        "print(model.revision, *sorted(path.name for path in model.folder.iterdir()))"
    )
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    return result.stdout.split() or result.stderr.splitlines()[-1]


FILES = {name: text.encode() for name, text in (SMALL | {"pytorch_model.bin": "w"}).items()}


@pytest.mark.parametrize("refusals", [[], [429, 429, 503, 0]])
def test_a_model_comes_whole_from_the_commit_that_a_mirror_holds(refusals, tmp_path):
    with hub(FILES | {"model.fp16.safetensors": b"half"}, refusals) as endpoint:
        environment = hub_environment(endpoint, tmp_path)
        assert fetched(environment) == [HELD, *sorted(FILES)]
    assert fetched(environment | {"HF_HUB_OFFLINE": "1"}) == [HELD, *sorted(FILES)]


def test_a_half_cached_model_is_never_used(tmp_path):
    cache = tmp_path / ".cache/huggingface/hub/models--org--model"
    write(cache, {"refs/main": HELD, f"snapshots/{HELD}/config.json": "{}", f"snapshots/{HELD}/pytorch_model.bin": "w"})
    with hub(FILES, [429] * 100) as endpoint:
        environment = hub_environment(endpoint, tmp_path)
        assert "cannot be downloaded: Hugging Face answers 429" in fetched(environment, patience=0)
    assert "only partly cached" in fetched(environment | {"HF_HUB_OFFLINE": "1"})


def test_a_sharded_model_that_transformers_cached_loads_offline(tmp_path):
    random_model("llama").save_pretrained(tmp_path / "saved", max_shard_size="8KB")
    word_tokenizer().save_pretrained(tmp_path / "saved")
    files = {path.name: path.read_bytes() for path in (tmp_path / "saved").iterdir()}
    load = f"import transformers as t; [c.from_pretrained('org/model', revision='{HELD}') for c in "
    with hub(files) as endpoint:
        environment = hub_environment(endpoint, tmp_path)
        command = [sys.executable, "-c", load + "(t.AutoModelForCausalLM, t.AutoTokenizer)]"]
        subprocess.run(command, env=environment, check=True, capture_output=True)
    cache = tmp_path / ".cache/huggingface/hub/models--org--model"
    write(cache, {"refs/main": HELD})
    shutil.rmtree(cache / "trees", ignore_errors=True)  # older clients keep no listing
    assert "model.safetensors.index.json" in files
    assert fetched(environment | {"HF_HUB_OFFLINE": "1"}) == [HELD, *sorted(files)]
