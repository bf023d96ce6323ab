"""One commit of a model on Hugging Face, read through the hub's own cache. Short outages are waited out."""

import logging
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import huggingface_hub as hub
import tenacity
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from distsearch.records import UserError
from distsearch.records.errors import first_line
from distsearch.runs.model_files import ADAPTER_CONFIG

log = logging.getLogger(__name__)
T = TypeVar("T")

# A checkpoint loads without these, but then behaves differently.
_EASILY_MISSED = ("generation_config.json", "tokenizer_config.json", "chat_template.jinja")
_REFUSALS = (401, 403, 404)


class HubModel:
    """`patience` is how many seconds one request may be retried."""

    def __init__(self, name: str, revision: str | None, patience: float) -> None:
        self._name = name
        self._patience = patience
        # The commit that transformers would load. A mirror's model API may name one whose files it lacks.
        self.folder = self._patiently(lambda: self._snapshot(revision))
        self.commit = self.folder.name
        self._files = self._patiently(self._listing)

    def list_folder(self, folder: str) -> list[str]:
        return [path.name for path in map(PurePosixPath, self._files) if path.parent == PurePosixPath(folder)]

    def read(self, name: str) -> bytes:
        return self.download(name).read_bytes()

    def download(self, name: str) -> Path:
        return Path(self._patiently(lambda: hub.hf_hub_download(self._name, name, revision=self.commit)))

    def _snapshot(self, revision: str | None) -> Path:
        try:
            return Path(hub.hf_hub_download(self._name, "config.json", revision=revision)).parent
        except errors.RemoteEntryNotFoundError:
            return Path(hub.hf_hub_download(self._name, ADAPTER_CONFIG, revision=revision)).parent

    def _listing(self) -> list[str]:
        # This stores the commit's listing in the cache. If the hub refuses to give it, it says nothing.
        with disable_progress_bars():
            hub.snapshot_download(self._name, revision=self.commit, allow_patterns="config.json")
        try:
            return [file.path for file in hub.get_cached_repo_tree(self._name, revision=self.commit)]
        except errors.CachedRepoTreeNotFoundError:
            if not hub.is_offline_mode():
                return hub.list_repo_files(self._name, revision=self.commit)
        # Offline, the cache may stand in for the listing if it knows of each such file, or that there is none.
        for name in _EASILY_MISSED:
            if hub.try_to_load_from_cache(self._name, name, revision=self.commit) is None:
                raise UserError(f"model {self._name} is only partly cached ({name} is unknown); use it once online")
        return [path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file()]

    def _patiently(self, request: Callable[[], T]) -> T:
        def announce(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1 and state.outcome:
                problem = _problem(state.outcome.exception())
                log.warning("model %s: %s; waiting for up to %.0f s", self._name, problem, self._patience)

        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception(_is_outage),
                wait=tenacity.wait_exponential(max=15),
                stop=tenacity.stop_before_delay(self._patience),
                before_sleep=announce,
                reraise=True,
            )(request)
        except UserError:
            raise
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            if _status(error) in _REFUSALS:
                raise UserError(
                    f"unknown model {self._name}: it is not a folder, and {_problem(error)}; "
                    "check the name, or set HF_TOKEN if the model is private or gated"
                ) from error
            raise UserError(
                f"model {self._name} is not a folder and cannot be downloaded: {_problem(error)}; "
                "check the network and the disk, then try again"
            ) from error


def _status(error: BaseException) -> int | None:
    responses = (getattr(each, "response", None) for each in (error.__cause__, error))
    return next((each.status_code for each in responses if each is not None), None)


def _problem(error: Any) -> str:
    return f"Hugging Face answers {status}" if (status := _status(error)) else first_line(error.__cause__ or error)


def _is_outage(error: BaseException) -> bool:
    """Whether waiting could help."""
    if isinstance(error, UserError) or not isinstance(error, Exception):
        return False
    cause = error.__cause__ or error
    of_the_disk = isinstance(cause, OSError) and cause.filename is not None
    return not (_status(error) in _REFUSALS or hub.is_offline_mode() or of_the_disk)
