"""`distsearch train`: train a model from scratch or from a checkpoint."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from distsearch.cli.flags import option
from distsearch.records import UserError


def command(
    job_file: Annotated[Path | None, typer.Argument(metavar="[JOB.yaml]", help="Flags override its keys.")] = None,
    source: Annotated[list[str] | None, option("FILE", "Training sources. Repeat it for more files.")] = None,
    target: Annotated[list[str] | None, option("FILE", "Their targets, one for each --source.")] = None,
    output: Annotated[str | None, option("DIR", "The model's folder.")] = None,
    dev_source: Annotated[list[str] | None, option("FILE", "Default: up to 1,000 pairs are held out.")] = None,
    dev_target: Annotated[list[str] | None, option("FILE", "The targets of --dev-source.")] = None,
    start: Annotated[str | None, option("M", "Fine-tune this checkpoint.", "--from")] = None,
    preset: Annotated[str | None, option("NAME", "From scratch: paper (the default) or small.")] = None,
    vocabulary: Annotated[str | None, option("N|M", "Its size, or an existing one. Default: 32000.")] = None,
    dropout: Annotated[float | None, option("P", "Dropout and attention dropout. Default: 0.1.")] = None,
    prompt: Annotated[str | None, option("TEXT", "As for run, which then needs the same one.")] = None,
    source_lang: Annotated[str | None, option("CODE", "Source language of a multilingual checkpoint.")] = None,
    target_lang: Annotated[str | None, option("CODE", "Target language of a multilingual checkpoint.")] = None,
    fraction: Annotated[str | None, option("1/16", "Train on this share. A larger contains the smaller.")] = None,
    max_length: Annotated[int | None, option("N", "Drop pairs with a side of more tokens. Default: 256.")] = None,
    max_ratio: Annotated[float | None, option("R", "Drop pairs whose lengths differ more. Default: 3.")] = None,
    languages: Annotated[str | None, option("en,de", "Drop pairs identified as other languages.")] = None,
    steps: Annotated[int | None, option("N", "Most steps. This and the next five follow the preset.")] = None,
    batch_size: Annotated[int | None, option("N", "Pairs in a step, over all workers.")] = None,
    optimizer: Annotated[str | None, option("NAME", "lamb or adamw.")] = None,
    learning_rate: Annotated[float | None, option("R", "The peak learning rate.")] = None,
    check_every: Annotated[int | None, option("N", "Steps between development losses and checkpoints.")] = None,
    patience: Annotated[int | None, option("N", "Stop after this many checks without a lower loss.")] = None,
    label_smoothing: Annotated[float | None, option("P", "Default: 0.")] = None,
    seed: Annotated[int | None, option("S", "Of the weights, the fraction and the order. Default: 0.")] = None,
    dtype: Annotated[str | None, option("T", "float32 (the default), or bfloat16 for mixed precision.")] = None,
    device: Annotated[str | None, option("D", "auto (the default), cpu or cuda.")] = None,
    workers: Annotated[int | None, option("N", "More than 1 trains through Ray Train, one on each GPU.")] = None,
    threads: Annotated[int | None, option("N", "CPU threads for each worker.")] = None,
    micro_batches: Annotated[int | None, option("N", "Split each worker's batch, to save memory.")] = None,
) -> None:
    """Train or fine-tune a model, and print its folder. Run it again to resume it."""
    flags = {"from" if name == "start" else name: value for name, value in locals().items() if name != "job_file"}
    if job_file is None and (missing := [f"--{name}" for name in ("source", "target", "output") if not flags[name]]):
        raise UserError(f"give a job file, or add {' and '.join(missing)} (see --help)")

    from distsearch.training.recipe import load_recipe

    recipe = load_recipe(job_file, **flags)
    if recipe.workers == 1:  # or the trainer would spread each batch over all GPUs by itself
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    try:
        from distsearch.training.driver import train
    except ModuleNotFoundError as error:
        raise UserError(f"training needs {error.name}; install distsearch with its extra: '.[train]'") from None
    if recipe.workers == 1:
        record = train(recipe)
    else:
        from distsearch.distributed.cluster import connect, on_cluster, prepare_for_ray

        prepare_for_ray()
        from distsearch.training.workers import fit_on_workers

        fit = partial(fit_on_workers, local=not on_cluster())
        with connect(recipe.device):
            record = train(recipe, fit)
    last = record["stages"][-1]
    use = f" Search it with --prompt {shlex.quote(recipe.prompt)}." if recipe.prompt else ""
    print(f"Kept step {last['best_step']:,}, with a development loss of {last['dev_loss']:.3f}.{use}", file=sys.stderr)
    print(recipe.output)
