"""The sentences that a run has yet to finish, and which worker should get them. It knows nothing of Ray."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from distsearch.engines.backend import loaded_as
from distsearch.records import Hypothesis, Record, Task
from distsearch.runs.plan import SetupPlan, Want, make_task

# One death is most often an accident. Sentences that were on two dead workers are suspects: they run in groups that
# are halved at each further death, so that the innocent are soon cleared. One that kills three workers alone fails.
DEATHS_BEFORE_SUSPICION = 2
DEATHS_ALONE_BEFORE_FAILURE = 3
SECONDS_BEFORE_LENDING = 5.0  # longer than a finished record waits to be stored


@dataclass(eq=False)
class Sentence:
    task: Task
    unstored: set[Want]
    hand: "Hand | None" = None
    dealt_at: float = 0
    deaths: int = 0
    deaths_alone: int = 0  # workers that died with only this sentence, since its last stored record
    found: list[Hypothesis] = field(default_factory=list)  # outputs so far; they start γ if another worker takes over

    @property
    def suspect(self) -> bool:
        return self.deaths >= DEATHS_BEFORE_SUSPICION


@dataclass(eq=False)
class Hand:
    """What one worker holds: sentences of one setup, by line and oldest first, until their last record is stored."""

    setup: str | None = None
    sentences: dict[int, Sentence] = field(default_factory=dict)
    lent: list[Sentence] = field(default_factory=list)  # given to an idle worker too; whoever ends first wins
    stale: bool = False  # its engine may be searching what another worker has finished

    @property
    def idle(self) -> bool:
        return not self.sentences and not any(sentence.unstored for sentence in self.lent)

    @property
    def holds_suspects(self) -> bool:
        """Suspects are never mixed with other sentences."""
        return bool(self.sentences) and next(iter(self.sentences.values())).suspect


class _Queue:
    def __init__(self, plan: SetupPlan, tasks: Iterator[Task]) -> None:
        self.plan = plan
        self.model = loaded_as(plan.setup)
        self.fresh, self.fresh_count = tasks, len(plan.missing)
        self.begun: dict[int, Sentence] = {}
        self.retries: deque[Sentence] = deque()
        self.suspects: deque[list[Sentence]] = deque()  # each group is for one worker

    @property
    def queued(self) -> int:
        return self.fresh_count + len(self.retries) + sum(map(len, self.suspects))

    @property
    def unfinished(self) -> int:
        return self.fresh_count + len(self.begun)

    def withdraw(self, sentence: Sentence) -> None:
        if sentence.suspect:
            groups = ([other for other in group if other is not sentence] for group in self.suspects)
            self.suspects = deque(filter(None, groups))
        else:
            self.retries.remove(sentence)

    def take(self, count: int) -> list[Sentence]:
        taken = [self.retries.popleft() for _ in range(min(count, len(self.retries)))]
        while len(taken) < count and self.fresh_count:
            task = next(self.fresh)
            self.fresh_count -= 1
            self.begun[task.line] = Sentence(task, set(task.wanted))
            taken.append(self.begun[task.line])
        return taken


class Backlog:
    def __init__(
        self, work: Iterable[tuple[SetupPlan, Iterator[Task]]], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._queues = {plan.name: _Queue(plan, tasks) for plan, tasks in work}
        self._clock = clock
        self.total = self.unfinished
        self.retries = 0

    @property
    def unfinished(self) -> int:
        return sum(queue.unfinished for queue in self._queues.values())

    @property
    def queued(self) -> int:
        return sum(queue.queued for queue in self._queues.values())

    def available(self, hands: Sequence[Hand]) -> Counter[str]:
        """By setup, the sentences that an idle worker could have: those queued, or else those that others can spare."""
        counts = +Counter({name: queue.queued for name, queue in self._queues.items()})
        return counts or Counter(sentence.task.setup for hand in hands for sentence in self._spare(hand))

    def _spare(self, hand: Hand) -> list[Sentence]:
        """An engine serves its oldest sentences first, so the younger half of a hand is mostly waiting."""
        younger = list(hand.sentences.values())[(len(hand.sentences) + 1) // 2 :]
        return [sentence for sentence in younger if self._clock() - sentence.dealt_at > SECONDS_BEFORE_LENDING]

    def assign(self, hand: Hand, hands: Sequence[Hand]) -> SetupPlan | None:
        """The setup to start a new engine on, if this worker is idle and its engine is of no more use.

        It keeps its model if it can. Otherwise it takes the model with the fewest workers, so that several models
        are spread over the workers and not each loaded by all.
        """
        if not hand.idle:
            return None
        available = self.available(hands)
        if available and hand.setup not in available:
            crowd = Counter(self._queues[other.setup].model for other in hands if other.setup)
            loaded = hand.setup and self._queues[hand.setup].model
            models = {name: self._queues[name].model for name in available}
            hand.setup = min(models, key=lambda name: (models[name] != loaded, crowd[models[name]]))
        elif not hand.stale:
            return None
        hand.stale, hand.lent = False, []
        return self._queues[hand.setup or ""].plan

    def deal(self, hand: Hand, room: int, hands: Sequence[Hand], starting: int = 0) -> list[Task]:
        """Up to `room` more sentences, but no more than a fair share, counting the workers that are `starting`."""
        if hand.setup is None or room <= 0 or hand.holds_suspects:
            return []
        queue, peers = self._queues[hand.setup], [other for other in hands if other.setup == hand.setup]
        if hand.idle and queue.suspects:
            dealt = queue.suspects.popleft()
        elif hand.idle and not self.queued:
            # The owner works from its oldest sentence on, so the helper starts at the youngest.
            dealt = max(map(self._spare, peers), key=len)[::-1][:room]
        else:
            dealt = queue.take(min(room, -(-queue.unfinished // (len(peers) + starting)) - len(hand.sentences)))
        for sentence in dealt:
            if sentence.hand:
                del sentence.hand.sentences[sentence.task.line]
                sentence.hand.lent.append(sentence)
                sentence.hand.stale = True
            sentence.hand, sentence.dealt_at = hand, self._clock()
            hand.sentences[sentence.task.line] = sentence
            if len(sentence.unstored) < len(sentence.task.wanted):
                task, wants = sentence.task, tuple(sorted(sentence.unstored))
                sentence.task = make_task(queue.plan, task.line, wants, (*task.seeds, *sentence.found))
        return [sentence.task for sentence in dealt]

    def settle(self, hand: Hand, stored: Iterable[Record]) -> None:
        """Mark records as done, whichever worker stored them: the first owner of a lent sentence may still win."""
        for record in stored:
            queue = self._queues[record.setup]
            if sentence := queue.begun.get(record.line):
                if (record.search, record.size) in sentence.unstored:
                    sentence.unstored.remove((record.search, record.size))
                    sentence.deaths_alone = 0
                if record.search in ("beam", "exact"):
                    sentence.found += record.hypotheses
                if sentence.hand and sentence.hand is not hand:
                    sentence.hand.stale = True
                if not sentence.unstored:
                    del queue.begun[record.line]
                    if sentence.hand:
                        del sentence.hand.sentences[record.line]
                    else:
                        queue.withdraw(sentence)

    def requeue(self, hand: Hand, cause: str | None) -> list[Record]:
        """Take back a dead worker's sentences. `cause` is None if they cannot be to blame, as when a node is lost.

        Returns the `failed` records of a sentence that is given up.
        """
        held, hand.sentences = list(hand.sentences.values()), {}
        if not held:
            return []
        queue, first = self._queues[held[0].task.setup], held[0]
        first.deaths_alone += cause is not None and first.suspect and len(held) == 1
        for sentence in held:
            sentence.hand = None
            sentence.deaths += cause is not None
        if first.deaths_alone >= DEATHS_ALONE_BEFORE_FAILURE:
            task, reason = first.task, f"{first.deaths} workers died while searching this sentence; the last: {cause}"
            failed = [Record(task.setup, task.line, task.source, *want, "failed", reason) for want in first.unstored]
            queue.begun.pop(task.line).unstored.clear()
            return failed
        self.retries += len(held)
        queue.retries += (sentence for sentence in held if not sentence.suspect)
        suspects = [sentence for sentence in held if sentence.suspect]
        half = len(suspects) // 2 if cause else 0
        queue.suspects += filter(None, (suspects[:half], suspects[half:]))
        return []
