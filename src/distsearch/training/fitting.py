"""One stage of training, by `transformers.Trainer`. Every worker calls `fit`."""

import json
import logging
import math
import shutil
import time
from datetime import timedelta
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
import transformers
from pytorch_optimizer import Lamb
from torch import Tensor
from torch.nn.functional import cross_entropy

from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.loading import has_adapter, load_text_side, load_weights
from distsearch.records import Decoding, UserError
from distsearch.training.batches import IGNORED, Batches
from distsearch.training.pairs import TokenPairs
from distsearch.training.recipe import Recipe, TrainingStage

log = logging.getLogger(__name__)

MAX_WARMUP_STEPS = 4000
PROGRESS_SECONDS = 30
OUTCOME = "outcome.json"  # a stage's folder gets it last, beside `best`


def codec_for(recipe: Recipe, folder: Path) -> TextCodec:
    tokenizer, config, generation = load_text_side(folder)
    if not config.is_encoder_decoder:
        raise UserError(f"{recipe.start} is a decoder-only model, but train takes sequence-to-sequence models")
    if has_adapter(folder):
        raise UserError(f"{recipe.start} has an adapter: merge it into the weights first, with PEFT's merge_and_unload")
    longest = min(
        max(stage.max_length for stage in recipe.stages), getattr(config, "max_position_embeddings", 2**20) - 1
    )
    languages: dict[str, Any] = {"source_lang": recipe.source_lang, "target_lang": recipe.target_lang}
    return TextCodec(tokenizer, config, generation, Decoding(prompt=recipe.prompt, max_length=longest, **languages))


def fit(recipe: Recipe, stage: TrainingStage, start: Path, folder: Path) -> None:
    """Trains the model in `start` on the pairs in `folder`, or carries on from the last checkpoint there."""
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    if recipe.threads:
        torch.set_num_threads(recipe.threads)
    model, start_ids = load_weights(start, "float32"), codec_for(recipe, start).frame.start
    pieces = recipe.workers * recipe.micro_batches
    plan = {"size": stage.batch_size, "pieces": pieces, "steps": stage.steps, "seed": recipe.seed}
    train, dev = (
        Batches(TokenPairs(folder / part), start_ids, model.config.pad_token_id, **plan) for part in ("train", "dev")
    )
    optimizer, options = (Lamb, {}) if stage.optimizer == "lamb" else (torch.optim.AdamW, {"fused": True})
    trainer = _Trainer(
        model,
        _arguments(recipe, stage, folder),
        data_collator=itemgetter(0),
        train_dataset=train,
        eval_dataset=dev,
        compute_loss_func=partial(_mean_loss, stage.label_smoothing),
        optimizer_cls_and_kwargs=(optimizer, {"lr": stage.learning_rate, "betas": (0.9, 0.98), **options}),
        callbacks=[transformers.EarlyStoppingCallback(stage.patience), _Progress()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(_last_whole_checkpoint(folder))
    if trainer.is_world_process_zero():
        state = trainer.state
        shutil.copytree(folder / f"checkpoint-{state.best_global_step}", folder / "best", dirs_exist_ok=True)
        losses = {entry["step"]: entry["eval_loss"] for entry in state.log_history if "eval_loss" in entry}
        outcome = {"steps": state.global_step, "best_step": state.best_global_step, "dev_loss": state.best_metric}
        (folder / "draft").write_text(json.dumps(outcome | {"dev_losses": losses}))
        (folder / "draft").replace(folder / OUTCOME)


def _arguments(recipe: Recipe, stage: TrainingStage, folder: Path) -> transformers.TrainingArguments:
    return transformers.TrainingArguments(
        str(folder),
        max_steps=stage.steps,
        per_device_train_batch_size=1,  # an item of the data set is a whole micro-batch
        gradient_accumulation_steps=recipe.micro_batches,
        train_sampling_strategy="sequential",
        learning_rate=stage.learning_rate,
        warmup_steps=min(MAX_WARMUP_STEPS, stage.steps // 10),
        eval_strategy="steps",
        eval_steps=stage.check_every,
        save_steps=stage.check_every,
        logging_steps=stage.check_every,
        save_total_limit=2,
        metric_for_best_model="loss",
        restore_callback_states_from_checkpoint=True,
        bf16=recipe.dtype == "bfloat16",
        use_cpu=recipe.device == "cpu",
        seed=recipe.seed,
        remove_unused_columns=False,
        dataloader_pin_memory=recipe.device == "cuda",
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        report_to="none",
    )


def _last_whole_checkpoint(folder: Path) -> str | None:
    """The trainer's state is written last, so a checkpoint that a kill cut short has none that parses."""
    for checkpoint in sorted(folder.glob("checkpoint-*"), key=lambda path: -int(path.name.partition("-")[2])):
        try:
            log.info("resuming at step %s", json.loads((checkpoint / "trainer_state.json").read_bytes())["global_step"])
            return str(checkpoint)
        except (OSError, ValueError):
            shutil.rmtree(checkpoint, ignore_errors=True)
    return None


def _summed_loss(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    flat = logits.flatten(0, 1).float()
    return cross_entropy(flat, labels.flatten(), ignore_index=IGNORED, reduction="sum", label_smoothing=smoothing)


def _mean_loss(smoothing: float, outputs: Any, labels: Tensor, num_items_in_batch: Tensor) -> Tensor:
    return _summed_loss(outputs.logits, labels, smoothing) / num_items_in_batch


class _Trainer(transformers.Trainer):
    @torch.no_grad()
    def evaluate(self, *arguments: Any, **options: Any) -> dict[str, float]:
        """Nats a token, never smoothed. The inherited loop would give each batch the same weight."""
        assert isinstance(self.eval_dataset, Batches) and self.model is not None
        self.model.eval()
        totals = torch.zeros(2, device=self.args.device)
        for batch in map(self._prepare_inputs, self.eval_dataset.once(self.args.process_index, self.args.world_size)):
            labels = batch.pop("labels")
            totals += torch.stack([_summed_loss(self.model(**batch).logits, labels), (labels != IGNORED).sum()])
        loss, tokens = self.accelerator.reduce(totals, "sum").tolist()
        if not math.isfinite(loss):
            raise UserError(f"the loss is not finite at step {self.state.global_step}; lower --learning-rate")
        metrics = {"eval_loss": loss / tokens}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


class _Progress(transformers.TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._began = self._shown = time.monotonic()
        self._first_step = state.global_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == state.max_steps:
            control.should_log = control.should_evaluate = control.should_save = True
        elif time.monotonic() - self._shown > PROGRESS_SECONDS and not control.should_evaluate:
            self._show(state, "")

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        latest = {name: value for entry in state.log_history[-2:] for name, value in entry.items()}
        best = min(entry["eval_loss"] for entry in state.log_history if "eval_loss" in entry)
        self._show(state, f", loss {latest['loss']:.3f}, development loss {latest['eval_loss']:.3f} (best {best:.3f})")

    def _show(self, state: Any, losses: str) -> None:
        self._shown = time.monotonic()
        pace = (state.global_step - self._first_step) / (self._shown - self._began)
        left = timedelta(seconds=round((state.max_steps - state.global_step) / pace))
        step = f"{state.global_step:,}/{state.max_steps:,}"
        if state.is_world_process_zero:
            log.info("%s step %s%s, %.1f steps/s, at most %s left", time.strftime("%H:%M:%S"), step, losses, pace, left)
