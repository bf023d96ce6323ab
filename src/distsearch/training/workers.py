"""One stage on several workers, through Ray Train. Ray is already running, and all nodes share the output folder."""

import logging
import os
import threading
import uuid
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero

from distsearch.records import UserError
from distsearch.training.fitting import fit
from distsearch.training.recipe import Recipe, TrainingStage

log = logging.getLogger(__name__)

MAX_RESTARTS = 3


class _NoRendezvous(Backend):
    """Workers find each other through a file, since Ray's own way opens a port on every interface."""

    share_cuda_visible_devices = True


class _Config(ray.train.torch.TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous


def fit_on_workers(recipe: Recipe, stage: TrainingStage, start: Path, folder: Path, local: bool) -> None:
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    on_gpu = recipe.device == "cuda" or (recipe.device == "auto" and gpus > 0)
    if local and on_gpu and gpus < recipe.workers:
        raise UserError(f"{recipe.workers} workers need a GPU each, but there are {gpus}; use --device cpu or fewer")
    threads = recipe.threads or (max(1, int(resources["CPU"]) // recipe.workers) if local else 1)
    recipe = recipe.model_copy(update={"device": "cuda" if on_gpu else "cpu", "threads": threads})
    needs = {"CPU": 0.001 if local else threads} | ({"GPU": 1} if on_gpu else {})
    if not local:
        log.info("waiting for the cluster to place %d workers with %s each", recipe.workers, needs)
    trainer = ray.train.torch.TorchTrainer(
        lambda: _work(recipe, stage, start, folder, local),
        torch_config=_Config(),
        scaling_config=ray.train.ScalingConfig(num_workers=recipe.workers, use_gpu=on_gpu, resources_per_worker=needs),
        run_config=ray.train.RunConfig(
            storage_path=str(folder / "ray"), failure_config=ray.train.FailureConfig(max_failures=MAX_RESTARTS)
        ),
    )
    (folder / "log").write_text("")
    (folder / "refusal").unlink(missing_ok=True)
    done = threading.Event()
    relay = threading.Thread(target=_relay, args=(folder / "log", done))
    relay.start()
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(f"the workers keep failing: {cause}; every node needs the folder {folder}") from error
    finally:
        done.set()
        relay.join()
    if (folder / "refusal").exists():
        raise UserError((folder / "refusal").read_text())


def _relay(path: Path, done: threading.Event) -> None:
    with path.open() as file:
        finished = False
        while not finished:
            finished = done.wait(1)
            for line in file:
                log.info("%s", line.rstrip())


def _work(recipe: Recipe, stage: TrainingStage, start: Path, folder: Path, local: bool) -> None:
    context: Any = ray.train.get_context()
    rank, device = context.get_world_rank(), ray.train.torch.get_device()
    ranks = {"RANK": rank, "WORLD_SIZE": recipe.workers, "LOCAL_WORLD_SIZE": context.get_local_world_size()}
    ranks["LOCAL_RANK"] = device.index if recipe.device == "cuda" else context.get_local_rank()
    os.environ.update({name: str(value) for name, value in ranks.items()})
    if local:
        os.environ.update(GLOO_SOCKET_IFNAME="lo0" if os.uname().sysname == "Darwin" else "lo", NCCL_SOCKET_IFNAME="lo")
    meeting = folder / f"meeting-{broadcast_from_rank_zero(uuid.uuid4().hex)}"
    backend = "nccl" if recipe.device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, meeting.as_uri(), world_size=recipe.workers, rank=rank)
    if rank == 0:
        logging.getLogger("distsearch").addHandler(logging.FileHandler(folder / "log"))
        logging.getLogger("distsearch").setLevel(logging.INFO)
    try:
        fit(recipe, stage, start, folder)
    except UserError as error:  # every worker gets the same error, so a restart would not help
        (folder / "refusal").write_text(str(error))
    torch.distributed.destroy_process_group()
