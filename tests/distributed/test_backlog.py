"""Who gets which sentence, and how large workers are. No Ray."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from distsearch.corpus import Corpus
from distsearch.distributed.assignment import Assignment
from distsearch.distributed.backlog import Backlog
from distsearch.distributed.messages import News, Returned
from distsearch.distributed.sharing import Request, available, requests
from distsearch.distributed.sizing import size_workers
from distsearch.distributed.units import Worker
from distsearch.records import Hypothesis, Searches, UserError
from distsearch.runs.job import load_job
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.parts import to_table
from distsearch.runs.plan import SetupPlan, plan_setup, stream_tasks, with_alike_lines_together
from tests.synthetic import SleepingEngine, result

WANTS = (("beam", 1), ("exact", 1))


def backlog_of(sentences, clock=lambda: 0, **models):
    plans = []
    for name, model in (models or {"a": "m"}).items():
        setup = StoredSetup(model=model, fingerprint={"weights": model}, searches=Searches(), lines="1", test_set="")
        missing = dict.fromkeys(range(1, sentences + 1), WANTS)
        plans.append(SetupPlan(name, setup, Corpus(sources=["0"] * sentences), missing, frozenset()))
    return Backlog(((plan, stream_tasks(None, plan), {}) for plan in plans), clock)


def seated(backlog, count):
    workers = [Worker() for _ in range(count)]
    for worker in workers:
        backlog.assign(worker, workers, available(backlog, workers))
        worker.ready = True
    return workers


def lines(orders):
    return [order.task.line for order in orders]


def finished(orders):
    return News([result(order.task, *want) for order in orders for want in order.task.wanted])


def test_the_first_worker_leaves_a_share_for_those_still_starting():
    backlog = backlog_of(9)
    workers = seated(backlog, 1)
    assert lines(backlog.deal(workers[0], 256, workers, starting=2)) == [1, 2, 3]
    assert backlog.deal(workers[0], 256, workers, starting=2) == []


def test_lines_that_start_alike_go_to_one_worker_whatever_their_order():
    documents = [f"A long instruction that all lines have. {word * 70}" for word in "abc"]
    sources = [f"{document} question {number}" for number in range(3) for document in documents] + ["b", "a"]
    sources[-2:] = (f"A long instruction that all lines have. {rest}" for rest in sources[-2:])
    setup = StoredSetup(model="m", fingerprint={}, searches=Searches(beams=(1,)), lines="1-11", test_set="")
    plan = with_alike_lines_together(plan_setup("a", setup, Corpus(sources=sources), to_table([])))
    backlog = Backlog([(plan, stream_tasks(None, plan), {})])
    workers = seated(backlog, 2)
    dealt = [lines(backlog.deal(worker, 1, workers)) for worker in workers * 3]
    assert dealt == [[1, 4, 7], [2, 5, 8], [3, 6, 9], [10], [], [11]]


def test_models_are_spread_over_workers():
    assert [worker.setup for worker in seated(backlog_of(5, a="m", b="m", c="other"), 3)] == ["a", "c", "a"]


def test_only_unstored_searches_are_retried_and_lost_nodes_blame_nobody():
    backlog = backlog_of(1)
    (worker,) = workers = seated(backlog, 1)
    backlog.settle(worker, News([result(backlog.deal(worker, 1, workers)[0].task, "beam", 1)]))
    for _ in range(20):
        assert backlog.requeue(worker, None) == []
        assert backlog.deal(worker, 1, workers)[0].task.wanted == [("exact", 1)]


@pytest.mark.parametrize("guilty", [1, 100, 256])
def test_the_guilty_sentence_is_found_by_halving(guilty):
    backlog, batches, deaths, failed = backlog_of(256), [], 0, []
    while backlog.unfinished:
        (worker,) = workers = seated(backlog, 1)
        orders = backlog.deal(worker, 256, workers)
        assert backlog.deal(worker, 256, workers) == []
        if guilty in lines(orders):
            deaths, failed = deaths + 1, failed + backlog.requeue(worker, "killed")
        else:
            batches.append(len(orders))
            backlog.settle(worker, finished(orders))
    assert sorted(batches) == [1, 2, 4, 8, 16, 32, 64, 128]
    assert deaths == 1 + 8 + 3  # one accident, the halvings, and three alone
    assert [record.line for record in failed] == [guilty] * len(WANTS)


def test_one_death_slows_no_sentence():
    backlog = backlog_of(300)
    (worker,) = workers = seated(backlog, 1)
    backlog.deal(worker, 200, workers)
    backlog.requeue(worker, "killed")
    assert lines(backlog.deal(worker, 250, workers)) == list(range(1, 251))


def test_a_sentence_that_changes_hands_is_seeded_by_its_stored_searches():
    backlog = backlog_of(1)
    (worker,) = workers = seated(backlog, 1)
    best, second = Hypothesis("a", (5, 1), -1.0, -1.0), Hypothesis("b", (6, 1), -2.0, -2.0)
    beam = result(backlog.deal(worker, 1, workers)[0].task, "beam", 1)
    backlog.settle(worker, News([replace(beam, hypotheses=(best, second))]))
    for _ in range(2):
        backlog.requeue(worker, None)
        assert backlog.deal(worker, 1, workers)[0].task.seeds == (best,)


def test_a_late_worker_gets_the_half_that_a_busy_one_releases():
    time = SimpleNamespace(now=0)
    backlog = backlog_of(5, lambda: time.now)
    (early,) = seated(backlog, 1)
    orders = backlog.deal(early, 256, [early])
    workers = [early, late := Worker()]
    assert backlog.assign(late, workers, available(backlog, workers)).name == "a"
    late.ready = True
    assert requests(backlog, workers) == []
    time.now = 60
    assert requests(backlog, workers) == [Request(early, 2)]
    assert requests(backlog, workers) == []  # one is under way

    released = News(returned=[Returned(order.ticket, 0) for order in orders[3:]], answers=1)
    backlog.settle(early, released)
    assert backlog.deal(early, 256, workers) == []
    taken = backlog.deal(late, 256, workers)
    assert lines(taken) == [4, 5]
    backlog.settle(early, released)  # a repeated message
    backlog.settle(early, finished(orders[:3]))
    assert backlog.unfinished == 2 and not backlog.queued
    backlog.settle(late, finished(taken))
    assert backlog.unfinished == 0


def test_a_worker_keeps_its_last_sentence_though_the_driver_still_counts_a_finished_one():
    time = SimpleNamespace(now=0)
    backlog = backlog_of(2, lambda: time.now)
    (early,) = seated(backlog, 1)
    engine = SleepingEngine(2, lambda *words: None, None)
    engine.movable = lambda line: True
    assignment = Assignment(engine, None, StoredSetup(model="m", searches=Searches(), lines="1", test_set=""))
    assignment.submit(backlog.deal(early, 2, [early]))
    assignment.step()
    time.now = 60
    (request,) = requests(backlog, [early, Worker("a", ready=True)])
    assignment.release(request.units, request.keep)
    news = assignment.take_outbox().news
    assert ({record.line for record in news.stored}, news.returned, news.answers) == ({1}, [], 1)


def test_engines_with_room_for_a_whole_test_set_get_equal_shares():
    backlog = backlog_of(10)
    workers = seated(backlog, 3)
    assert [len(backlog.deal(worker, 4096, workers)) for worker in workers] == [4, 4, 2]


def sized(nodes, local, **keys):
    job = load_job({"output": "o", "setups": {"a": {"model": "m", "source": "s"}}}, **keys)
    nodes = [{"CPU": cpus, "GPU": gpus, "memory": gigabytes * 2**30} for cpus, gpus, gigabytes in nodes]
    sizing = size_workers(job, nodes, model_bytes=2**29, sentences=100, local=local)
    assert sizing.tuning.device == ("cuda" if sizing.gpus else "cpu")  # never `auto`, which could fall back
    return sizing.wanted(nodes), sizing.tuning.threads, sizing.gpus


@pytest.mark.parametrize(
    ("nodes", "local", "keys", "workers_threads_gpus"),
    [
        ([(8, 0, 64)], True, {}, (8, 1, 0)),
        ([(8, 0, 7)], True, {}, (2, 4, 0)),  # memory holds two
        ([(8, 0, 64)], True, {"threads": 4}, (2, 4, 0)),
        ([(2, 0, 64)], True, {"workers": 5}, (5, 1, 0)),
        ([(32, 2, 64)], True, {}, (2, 4, 1)),
        ([(0, 0, 8), (8, 4, 64), (8, 1, 64)], False, {}, (5 + 1, 1, 1)),
        ([(8, 2, 64)], False, {"gpus_per_worker": 0.4}, (4 + 1, 1, 0.4)),
        ([(8, 5, 64), (8, 1, 64)], False, {"gpus_per_worker": 2}, (2 + 1, 1, 2)),  # a worker cannot span two nodes
        ([(32, 8, 64)], True, {"gpus_per_worker": 4}, (2, 4, 4)),
        ([(8, 2, 64)], False, {"device": "cpu", "threads": 2}, (4 + 1, 2, 0)),
        ([(0, 0, 8)], False, {}, (0 + 1, 1, 1)),  # a bare head asks its autoscaler for a GPU
    ],
)
def test_workers_are_sized_to_the_machines(nodes, local, keys, workers_threads_gpus, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert sized(nodes, local, **keys) == workers_threads_gpus


def test_a_cluster_is_asked_for_a_cpu_workers_memory_but_never_more_than_a_node_has():
    job = load_job({"output": "o", "setups": {"a": {"model": "m", "source": "s"}}})
    head, small, large = ({"CPU": cpus, "memory": gigabytes * 2**30} for cpus, gigabytes in ((0, 99), (8, 2), (8, 64)))
    sizing = size_workers(job, [head, small], model_bytes=2**29, sentences=100, local=False)
    assert [sizing.reserved_memory([head, node]) / 2**30 for node in (small, large)] == [2, 3]


def test_a_worker_has_no_more_threads_than_omp_num_threads_says(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert sized([(8, 0, 64)], True, workers=1) == (1, 2, 0)
    assert sized([(8, 0, 64)], True, workers=1, threads=4) == (1, 4, 0)


def test_a_worker_cannot_have_one_gpu_and_a_half():
    with pytest.raises(UserError, match="whole number"):
        sized([(8, 4, 64)], local=True, gpus_per_worker=1.5)


def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(UserError, match="use --device cpu"):
        sized([(8, 0, 64)], local=True, device="cuda")
