"""Real training of tiny models on a cipher: each word becomes the next in the list."""

import json
import random
import sys

import pytest
import torch
import transformers

import distsearch
from distsearch.models import load_checkpoint
from distsearch.records import Tuning, UserError
from distsearch.runs.checkpoints import fetch_model
from distsearch.training.driver import train
from distsearch.training.recipe import load_recipe
from tests.checkpoints import WORDS, save_checkpoint
from tests.distributed.checks import finish
from tests.services import Child, eventually, quiet_environment


def cipher(text, shift=1):
    return " ".join(WORDS[(WORDS.index(word) + shift) % len(WORDS)] for word in text.split())


@pytest.fixture
def files(tmp_path):
    chance = random.Random(0)
    sources = [" ".join(chance.sample(WORDS, chance.randint(1, 3))) for _ in range(400)]
    sides = {"source": sources, "target": map(cipher, sources), "other": [cipher(text, 3) for text in sources]}
    for name, lines in sides.items():
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    return {"source": [str(tmp_path / "source")], "target": [str(tmp_path / "target")]}


def weights(folder):
    return transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).state_dict()


def test_a_model_from_scratch_learns_and_takes_the_fast_path(files, tmp_path):
    keys = files | {"output": str(tmp_path / "model"), "preset": "small", "vocabulary": 24, "steps": 150}
    record = train(load_recipe(None, **keys, batch_size=32))
    assert load_checkpoint(tmp_path / "model", "float32", Tuning()).is_fast
    found = distsearch.load_model(tmp_path / "model", pool_mb=8).search(["c a"])[0].exact[1]
    assert (found.status, found.hypotheses[0].text) == ("proven", "d b")
    identity = fetch_model(str(tmp_path / "model")).identity()
    assert (identity.kind, identity.train_size, record["stages"][0]["held_out"]) == ("small preset", 380, 20)
    assert not (tmp_path / "model/unfinished").exists()

    assert train(load_recipe(None, **keys, batch_size=32, threads=1))["stages"][0]["steps"] == 150
    with pytest.raises(UserError, match="stage 1 batch_size changed from 32 to 16"):
        train(load_recipe(None, **keys, batch_size=16))


def test_stages_from_a_checkpoint_stop_on_the_development_loss_and_keep_the_best(files, tmp_path):
    """The second stage learns another cipher than the development pairs have, so their loss only rises."""
    job = {"from": str(save_checkpoint(tmp_path / "start")), "output": "model", "prompt": "h ", "learning_rate": 0.02}
    job |= files | {"dev_source": "source", "dev_target": "target", "check_every": 10, "patience": 2}
    job["stages"] = [{"steps": 100, "check_every": 50}, {"target": "other", "steps": 200, "label_smoothing": 0.1}]
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    first, second = train(load_recipe(tmp_path / "job.yaml"))["stages"]
    assert first["steps"] == 100 and second["steps"] == second["best_step"] + 20 < 200

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "model")
    sources, targets = ((tmp_path / name).read_text().splitlines() for name in ("source", "target"))
    batch = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")(
        [f"h {source}" for source in sources], text_target=targets, padding=True, return_tensors="pt"
    )
    batch["labels"][batch["labels"] == 0] = -100
    assert model(**batch).loss.item() == pytest.approx(second["dev_loss"], abs=1e-4)


@pytest.fixture
def command(files, tmp_path):
    start = save_checkpoint(tmp_path / "start", dropout_rate=0.0)
    keys = {"source": files["source"][0], "target": files["target"][0], "from": str(start), "threads": 1}
    keys |= {"learning_rate": 0.003, "batch_size": 8, "check_every": 20, "patience": 100}
    children = []

    def start_training(output, **more):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in (keys | more).items()]
        words = [sys.executable, "-m", "distsearch", "train", *flags, f"--output={tmp_path / output}"]
        children.append(Child(words, quiet_environment(tmp_path), tmp_path / f"{len(children)}.log"))
        return children[-1]

    def train_here(output, **more):
        return train(load_recipe(None, **keys | files | more, output=str(tmp_path / output)))

    yield start_training, train_here
    for child in children:
        child.kill()


def test_a_killed_job_resumes_to_the_same_weights(command, tmp_path, caplog):
    start_training, train_here = command
    child = start_training("killed", steps=300)
    eventually(lambda: "step 60/300" in child.output)
    child.kill()
    caplog.set_level("INFO", "distsearch")
    train_here("killed", steps=300)
    train_here("calm", steps=300)
    assert caplog.text.count("resuming at step") == 1
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "calm"))


@pytest.mark.ray
def test_two_ray_workers_give_the_model_that_one_process_does(command, tmp_path):
    start_training, train_here = command
    child = start_training("two", steps=40, workers=2, device="cpu")
    alone = train_here("one", steps=40)
    assert "step 40/40" in finish(child)
    together = json.loads((tmp_path / "two/training.json").read_text())
    assert together["stages"][0]["dev_losses"] == pytest.approx(alone["stages"][0]["dev_losses"], abs=1e-3)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "target").write_text("a\n"), "has 400 lines but .*target has 1"),
        (lambda folder: (folder / "source").write_bytes(b"a\n\xe9\n"), r"not UTF-8 text \(line 2\)"),
        (lambda folder: (folder / "target").write_text("\n" * 400), "too little is left to train on: 0 of 400"),
        (lambda folder: save_checkpoint(folder / "model"), "not empty and holds no training job"),
        (lambda folder: save_checkpoint(folder / "start", "llama"), "decoder-only"),
    ],
)
def test_mistakes(command, tmp_path, change, message):
    change(tmp_path)
    with pytest.raises(UserError, match=message):
        command[1]("model", steps=1)
