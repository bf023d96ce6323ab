"""What the tests of whole runs assert again and again."""

import pyarrow.parquet as pq

from distsearch.records import Searches, Task
from distsearch.runs.parts import to_records
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage
from tests.synthetic import result


def finish(driver, status=0):
    assert driver.process.wait(240) == status, driver.output
    assert "Traceback" not in driver.output
    return driver.output


def expected(sources, setup="a", beams=(1, 2), exact=(1,), budget=1_000_000):
    searches = Searches(beams=beams, exact=exact, budget=budget)
    tasks = (Task(setup=setup, line=n, source=str(text), searches=searches) for n, text in enumerate(sources, 1))
    return [result(task, *want) for task in tasks for want in task.wanted]


def plainly_read(uri):
    """Every row of every part, with none of the product's deduplication."""
    storage = Storage(str(uri))
    table = pq.read_table(storage.path("records").removeprefix("s3://"), filesystem=storage._fs)
    return sorted(to_records(table), key=lambda record: record.key)


def stored_count(uri):
    storage = Storage(str(uri))
    return len(Run(storage).index()) if storage.list("records") else 0
