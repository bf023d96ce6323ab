"""All that a run asks of models. Tests and benchmarks put their own engines behind the same two protocols."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from distsearch.engines.gpu import require_gpu
from distsearch.records import Counters, Record, Task, Tuning, UserError
from distsearch.records.saved_walk import Handover
from distsearch.runs.checkpoints import LocalModel, ModelIdentity, fetch_model, joint_identity
from distsearch.runs.manifest import StoredSetup

if TYPE_CHECKING:
    from distsearch.engines.assembly import LoadedModel


class SearchEngine(Protocol):
    @property
    def room(self) -> int: ...
    @property
    def busy(self) -> bool: ...
    @property
    def counters(self) -> Counters: ...
    @property
    def handover(self) -> Handover: ...
    def add(self, task: Task) -> None: ...
    def step(self) -> list[Record]: ...


class Backend(Protocol):
    """The driver calls the first three. Each worker gets a copy and calls the last."""

    def identify(self, model: str, revision: str | None) -> ModelIdentity: ...
    def preflight(self, setup: StoredSetup, tasks: Sequence[Task]) -> list[str]: ...
    def subwords(self, setup: StoredSetup, sources: Sequence[str]) -> list[int]: ...
    def engine(self, setup: StoredSetup, tuning: Tuning, gpu_share: float) -> SearchEngine: ...


def loaded_as(setup: StoredSetup) -> tuple[str | None, ...]:
    """Setups for which this is equal can share one loaded model."""
    return (*(setup.fingerprint.get(part) for part in ("weights", "tokenizer", "config")), setup.decoding.dtype)


class Checkpoints:
    """Real models. A worker keeps the last one loaded."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._fetched: dict[tuple[str | None, str | None], tuple[LocalModel, ModelIdentity]] = {}
        self._loaded: dict[tuple[str | None, ...], LoadedModel] = {}

    def identify(self, model: str, revision: str | None) -> ModelIdentity:
        if (model, revision) not in self._fetched:
            local = fetch_model(model, revision)
            self._fetched[model, revision] = self._fetched[model, local.revision] = local, local.identity()
        return self._fetched[model, revision][1]

    def preflight(self, setup: StoredSetup, tasks: Sequence[Task]) -> list[str]:
        from distsearch.models.cross_attention import require_cross_attention
        from distsearch.models.refusals import preflight_members
        from distsearch.models.weights.loading import load_text_side

        text_sides = [load_text_side(folder) for folder in self._folders(setup)]
        if setup.attention:
            require_cross_attention(text_sides[0][1], len(text_sides))
        return preflight_members(text_sides, setup.decoding, [task.source for task in tasks], tasks)

    def subwords(self, setup: StoredSetup, sources: Sequence[str]) -> list[int]:
        from distsearch.models.weights.loading import load_tokenizer

        if setup.audio:
            return [0] * len(sources)  # a clip has none
        tokenizer = load_tokenizer(self._folders(setup)[0])
        return [len(tokenizer(source, add_special_tokens=False, verbose=False)["input_ids"]) for source in sources]

    def engine(self, setup: StoredSetup, tuning: Tuning, gpu_share: float) -> SearchEngine:
        import torch

        from distsearch.engines.assembly import LoadedModel
        from distsearch.models.weights.stamps import Stamps

        assert setup.model
        if gpu_share:
            require_gpu()
        if loaded_as(setup) not in self._loaded:
            self._loaded = {}
            members = [fetch_model(member.model, member.revision, self._patience) for member in setup.members]
            folders = [member.folder for member in members]
            if 0 < gpu_share < 1 and torch.cuda.is_available():
                torch.cuda.set_per_process_memory_fraction(gpu_share)
            with Stamps(folders).unchanged():
                if joint_identity([member.identity() for member in members]).changed_parts(setup.fingerprint):
                    raise UserError(
                        f"model {setup.model} has changed, or differs from the driver's copy; "
                        "give every node the same files"
                    )
                fresh = LoadedModel(folders, setup.decoding, tuning, gpus=gpu_share)
            self._loaded[loaded_as(setup)] = fresh
        loaded = self._loaded[loaded_as(setup)]
        if setup.attention:
            return loaded.attending_engine(setup.decoding, tuning)
        return loaded.engine(setup.decoding, tuning, setup.clips(self._patience))

    def _folders(self, setup: StoredSetup) -> list[Path]:
        return [self._fetched[member.model, member.revision][0].folder for member in setup.members]
