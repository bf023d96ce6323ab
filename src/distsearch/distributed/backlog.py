"""The sentences that a run has yet to finish, and which worker should get them. It knows nothing of Ray."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from distsearch.distributed.backend import loaded_as
from distsearch.records import Record, Task
from distsearch.runs.plan import SetupPlan, Want, make_task

# A sentence that was on two dead workers runs alone from then on, and fails once three more have died of it.
DEATHS_BEFORE_ISOLATION = 2
DEATHS_BEFORE_FAILURE = 5


@dataclass
class Sentence:
    task: Task
    unstored: set[Want]
    deaths: int = 0

    @property
    def suspect(self) -> bool:
        return self.deaths >= DEATHS_BEFORE_ISOLATION


@dataclass
class Hand:
    """What one worker holds: sentences of one setup, by line, until their last record is stored."""

    setup: str | None = None
    sentences: dict[int, Sentence] = field(default_factory=dict)


class _Queue:
    def __init__(self, plan: SetupPlan, tasks: Iterator[Task]) -> None:
        self.plan = plan
        self.model = loaded_as(plan.setup)
        self.fresh, self.fresh_count = tasks, len(plan.missing)
        self.retries: deque[Sentence] = deque()
        self.suspects: deque[Sentence] = deque()
        self.unfinished = len(plan.missing)

    def __len__(self) -> int:
        return self.fresh_count + len(self.retries) + len(self.suspects)

    def take(self, count: int) -> list[Sentence]:
        taken = [self.retries.popleft() for _ in range(min(count, len(self.retries)))]
        while len(taken) < count and self.fresh_count:
            task = next(self.fresh)
            taken.append(Sentence(task, set(task.wanted)))
            self.fresh_count -= 1
        return taken


class Backlog:
    def __init__(self, work: Iterable[tuple[SetupPlan, Iterator[Task]]]) -> None:
        self._queues = {plan.name: _Queue(plan, tasks) for plan, tasks in work}
        self.total = self.unfinished
        self.retries = 0

    @property
    def unfinished(self) -> int:
        return sum(queue.unfinished for queue in self._queues.values())

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def assign(self, hand: Hand, hands: Sequence[Hand]) -> SetupPlan | None:
        """Move an idle worker whose setup has run dry to another, and return that.

        It keeps its model if it can. Otherwise it takes the model with the fewest workers, so that several models
        are spread over the workers and not each loaded by all.
        """
        current = self._queues.get(hand.setup or "")
        if hand.sentences or current or not self.queued:
            return None
        crowd = Counter(self._queues[other.setup].model for other in hands if other.setup)
        loaded = None if current is None else current.model
        chosen = min(filter(None, self._queues.values()), key=lambda queue: (queue.model != loaded, crowd[queue.model]))
        hand.setup = chosen.plan.name
        return chosen.plan

    def deal(self, hand: Hand, room: int, peers: int) -> list[Task]:
        """Up to `room` more sentences, but no more than a fair share among the `peers` workers on this setup."""
        if hand.setup is None or room <= 0:
            return []
        queue = self._queues[hand.setup]
        if len(hand.sentences) == 1 and next(iter(hand.sentences.values())).suspect:
            return []
        if queue.suspects and not hand.sentences:
            dealt = [queue.suspects.popleft()]
        else:
            dealt = queue.take(min(room, -(-queue.unfinished // peers) - len(hand.sentences)))
        hand.sentences.update((sentence.task.line, sentence) for sentence in dealt)
        return [sentence.task for sentence in dealt]

    def settle(self, hand: Hand, stored: Iterable[Record]) -> None:
        for record in stored:
            unstored = hand.sentences[record.line].unstored
            unstored.remove((record.search, record.size))
            if not unstored:
                del hand.sentences[record.line]
                self._queues[record.setup].unfinished -= 1

    def requeue(self, hand: Hand, cause: str | None) -> list[Record]:
        """Take back a dead worker's sentences. `cause` is None if they cannot be to blame, as when a node is lost.

        Returns the `failed` records of a sentence that is given up.
        """
        failed = []
        for line, sentence in hand.sentences.items():
            queue, task = self._queues[sentence.task.setup], sentence.task
            sentence.deaths += cause is not None
            if sentence.deaths >= DEATHS_BEFORE_FAILURE:
                reason = f"{sentence.deaths} workers died while searching this sentence; the last: {cause}"
                failed += [Record(task.setup, line, task.source, *want, "failed", reason) for want in sentence.unstored]
                queue.unfinished -= 1
            else:
                sentence.task = make_task(queue.plan, line, tuple(sorted(sentence.unstored)), task.seeds)
                (queue.suspects if sentence.suspect else queue.retries).append(sentence)
                self.retries += 1
        hand.sentences = {}
        return failed
