"""Real runs of tiny checkpoints, searched in this process so that no test waits for Ray."""

from distsearch.engines.backend import Checkpoints
from distsearch.records import Tuning
from distsearch.runs.job import load_job
from distsearch.runs.parts import write_part
from distsearch.runs.plan import stream_tasks
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage

SOURCES = ["a b c", "c", "b a", "", "c c a b"]
REFERENCES = ["b", "a c", "c", "a", "b b"]


def job_of(folder, model, **keys):
    (folder / "source").write_text("".join(f"{line}\n" for line in SOURCES))
    (folder / "reference").write_text("".join(f"{line}\n" for line in REFERENCES))
    models = list(map(str, model)) if isinstance(model, list) else str(model)
    files = dict(model=models, source=str(folder / "source"), references=[str(folder / "reference")])
    usual = dict(beams=[1, 3], exact=[1, 5], max_length=4, budget=3000)
    return load_job({"output": str(folder / "run"), "setups": {"default": files | usual | keys}})


def searched_run(folder, model, **keys):
    job, backend = job_of(folder, model, **keys), Checkpoints(0)
    storage = Storage(job.output)
    revision = Revision(job, storage, backend.identify)
    revision.commit()
    (plan,) = revision.plans
    engine, records = backend.engine(plan.setup, Tuning(device="cpu", pool_mb=8), 0), []
    for task in stream_tasks(Run(storage), plan):
        engine.add(task)
    while engine.busy:
        records += engine.step()
    write_part(storage, records)
    return storage.uri
