"""A training job from its text to its model. Each part is done once, so running the job again resumes it."""

import json
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import transformers

from distsearch.models.weights.devices import choose_device
from distsearch.models.weights.loading import load_tokenizer, load_weights
from distsearch.records import UserError
from distsearch.runs.checkpoints import TRAINING_RECORD, fetch_model
from distsearch.runs.storage import Storage
from distsearch.training.fitting import OUTCOME, codec_for, fit
from distsearch.training.pairs import PairCounts, prepare, survey
from distsearch.training.recipe import FILES, Machine, Recipe, TrainingStage
from distsearch.training.scratch import write_untrained

log = logging.getLogger(__name__)

WORK = "unfinished"
Fit = Callable[[Recipe, TrainingStage, Path, Path], None]


def train(recipe: Recipe, fit_stage: Fit | None = None) -> dict[str, Any]:
    """Returns the record that is stored beside the model. `fit_stage` stands in for training in this process."""
    transformers.utils.logging.disable_progress_bar()
    if any(stage.batch_size < recipe.workers * recipe.micro_batches for stage in recipe.stages):
        raise UserError("batch_size is smaller than workers times micro_batches; raise it, or lower those")
    if fit_stage is None:
        recipe = recipe.model_copy(update={"device": choose_device(recipe.device).type})
    output, work = Path(recipe.output), Path(recipe.output, WORK)
    surveys = [survey(stage) for stage in recipe.stages]
    settings = _settings(recipe, [found.digest for found in surveys])
    if (output / TRAINING_RECORD).exists():
        record: dict[str, Any] = json.loads((output / TRAINING_RECORD).read_bytes())
        _require_same(output, record["settings"], settings)
        shutil.rmtree(work, ignore_errors=True)
        log.info("nothing to train: the model is finished")
        return record

    with _claimed(output, settings):
        first = start = _starting_point(recipe, work / "start")
        stages = []
        for number, (stage, found) in enumerate(zip(recipe.stages, surveys, strict=True), 1):
            folder = work / f"stage-{number}"
            if not (folder / "counts.json").exists():
                folder.mkdir(exist_ok=True)
                counts = prepare(stage, found.pairs, codec_for(recipe, first), recipe.seed, folder)
                _publish(folder / "counts.json", counts.model_dump())
            stages.append(PairCounts.model_validate_json((folder / "counts.json").read_bytes()))
            log.info("%s%s", f"stage {number}: " * (len(surveys) > 1), stages[-1])
        outcomes = []
        for number, stage in enumerate(recipe.stages, 1):
            folder = work / f"stage-{number}"
            if not (folder / OUTCOME).exists():
                log.info("training stage %d of %d", number, len(surveys))
                (fit_stage or fit)(recipe, stage, start, folder)
            outcomes.append(json.loads((folder / OUTCOME).read_bytes()))
            start = folder / "best"
            load_tokenizer(first).save_pretrained(start)

        load_weights(start, "float32").save_pretrained(output)
        load_tokenizer(start).save_pretrained(output)
        record = {
            "kind": f"fine-tuned {Path(recipe.start).name}" if recipe.start else f"{recipe.preset} preset",
            "prompt": recipe.prompt,
            "fraction": min(stage.fraction for stage in recipe.stages),
            "pairs": sum(counts.pairs for counts in stages),
            "stages": [counts.model_dump() | outcome for counts, outcome in zip(stages, outcomes, strict=True)],
            "settings": settings,
        }
        _publish(output / TRAINING_RECORD, record)
    shutil.rmtree(work)
    return record


def _settings(recipe: Recipe, digests: list[str]) -> dict[str, Any]:
    """All that changes the model, with the data known by its content."""
    apart = {*TrainingStage.model_fields, *Machine.model_fields, "output", "stages"}
    settings = recipe.model_dump(by_alias=True, exclude=apart) | {"stages": len(digests)}
    for number, (stage, digest) in enumerate(zip(recipe.stages, digests, strict=True), 1):
        keys = stage.model_dump(exclude=set(FILES)) | {"text": digest[:16]}
        settings |= {f"stage {number} {key}": value for key, value in keys.items()}
    return settings


def _require_same(output: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    if key := next((key for key in old if old[key] != new.get(key)), None):
        raise UserError(
            f"{output} holds a different job: {key} changed from {old[key]!r} to {new.get(key)!r}; "
            "undo that, or choose another output"
        )


@contextmanager
def _claimed(output: Path, settings: dict[str, Any]) -> Iterator[None]:
    work = output / WORK
    try:
        if not work.exists() and output.exists() and any(output.iterdir()):
            raise UserError(f"{output} is not empty and holds no training job; choose another output")
        work.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(work / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another process is training in {output}; wait for it, or choose another output") from None
    except OSError as error:
        raise UserError(f"cannot write to {output}: {error.strerror}; choose another output") from None
    with lock:
        old = json.loads((work / "settings.json").read_bytes()) if (work / "settings.json").exists() else settings
        if any(work.glob("stage-*/checkpoint-*")):
            _require_same(output, old, settings)
        elif old != settings:  # nothing is trained yet, so a first attempt with a wrong key is simply redone
            for folder in filter(Path.is_dir, list(work.iterdir())):
                shutil.rmtree(folder)
        _publish(work / "settings.json", settings)
        yield


def _starting_point(recipe: Recipe, folder: Path) -> Path:
    """A copy in the output, which every worker can reach."""
    if not folder.exists():
        draft = folder.with_name("draft")
        if recipe.start:
            origin = fetch_model(recipe.start).folder
            codec_for(recipe, origin)
            load_weights(origin, "float32").save_pretrained(draft)
            load_tokenizer(origin).save_pretrained(draft)
        else:
            write_untrained(recipe, draft)
        draft.rename(folder)
    return folder


def _publish(path: Path, content: dict[str, Any]) -> None:
    Storage(str(path.parent)).write(path.name, json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")
