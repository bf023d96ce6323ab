"""Setups that release 1 searched by conventions that have since been corrected. Only their model can tell which."""

from pathlib import Path

import pyarrow.compute as pc

from distsearch.records import UserError
from distsearch.records.kinds import REFERENCE
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage


def refuse_outdated(storage: Storage, revision: Revision) -> None:
    """Before a job adds to a run, so that old records are never mixed with new ones."""
    for name in sorted(revision.continued):
        if name in revision.models and (why := _why_outdated(Run(storage), name, revision.models[name].folder)):
            raise UserError(f"setup {name} of {storage.uri} {why}")


def _why_outdated(run: Run, name: str, folder: Path | None) -> str | None:
    """`folder` holds the setup's model. Says what to tell the user, or None if the records are as good as today's."""
    if folder is None or not (kinds := _kinds_from_release_1(run, name)):
        return None
    from distsearch.models.release_1 import first_difference  # imports PyTorch, which other runs do not wait for

    if why := first_difference(folder, run.setup(name).decoding, REFERENCE in kinds):
        return f"needs searching again, under a new output or setup name: {why}"
    return None


def outdated_warning(run: Run, name: str, folder: Path | None = None) -> str | None:
    """For readers of a run, who may not have its model. Unless `folder` holds it, its small files are fetched."""
    if not _kinds_from_release_1(run, name):
        return None
    try:
        why = _why_outdated(run, name, folder or _small_files(run.setup(name)))
    except UserError as error:
        cause = str(error).partition(";")[0]
        return f"Release 1 searched this setup, and only its model can tell if those results still stand ({cause})."
    return why and f"This setup {why}."


def _small_files(setup: StoredSetup) -> Path:
    local = fetch_model(str(setup.model), setup.revision, patience=0, weights=False)
    if local.identity().changed_parts(setup.fingerprint, by_release_1=True):
        raise UserError(f"model {setup.model} has changed")
    return local.folder


def _kinds_from_release_1(run: Run, name: str) -> set[str]:
    """The kinds of record that release 1 stored for a real checkpoint, unless a later `run` has checked them."""
    setup = run.setup(name)
    if not setup.by_release_1 or "tokenizer" not in setup.fingerprint:
        return set()
    return set(pc.unique(run.index().filter(pc.field("setup") == name)["search"]).to_pylist())
