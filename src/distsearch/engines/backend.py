"""All that a run asks of models. Tests and benchmarks put their own engines behind the same two protocols."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from distsearch.engines.gpu import require_gpu
from distsearch.records import Counters, Record, Task, Tuning, UserError
from distsearch.records.frontier import Handover
from distsearch.runs.checkpoints import LocalModel, ModelIdentity, fetch_model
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
    def preflight(self, setup: StoredSetup, sources: Sequence[str]) -> list[str]: ...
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

    def preflight(self, setup: StoredSetup, sources: Sequence[str]) -> list[str]:
        from distsearch.models import preflight
        from distsearch.models.cross_attention import require_cross_attention
        from distsearch.models.loading import load_text_side

        folder = self._fetched[setup.model, setup.revision][0].folder
        if setup.attention:
            require_cross_attention(load_text_side(folder)[1])
        return preflight(folder, setup.decoding, sources)

    def subwords(self, setup: StoredSetup, sources: Sequence[str]) -> list[int]:
        from distsearch.models.loading import load_tokenizer

        tokenizer = load_tokenizer(self._fetched[setup.model, setup.revision][0].folder)
        return [len(tokenizer(source, add_special_tokens=False, verbose=False)["input_ids"]) for source in sources]

    def engine(self, setup: StoredSetup, tuning: Tuning, gpu_share: float) -> SearchEngine:
        import torch

        from distsearch.engines.assembly import LoadedModel

        assert setup.model
        if gpu_share:
            require_gpu()
        if loaded_as(setup) not in self._loaded:
            self._loaded = {}
            local = fetch_model(setup.model, setup.revision, self._patience)
            if not local.identity().fingerprint.items() <= setup.fingerprint.items():
                raise UserError(f"model {setup.model} differs from the driver's copy; give every node the same files")
            if 0 < gpu_share < 1 and torch.cuda.is_available():
                torch.cuda.set_per_process_memory_fraction(gpu_share)
            self._loaded[loaded_as(setup)] = LoadedModel(local.folder, setup.decoding, tuning)
        loaded = self._loaded[loaded_as(setup)]
        if setup.attention:
            return loaded.attending_engine(setup.decoding, tuning)
        return loaded.engine(setup.decoding, tuning)
