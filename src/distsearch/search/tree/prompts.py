"""The slots of sources and prompts, as a tree. Sentences that start alike share the slots of their common start."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

Keys = tuple[Hashable, ...]  # one for each slot, as in `Context.slot_keys`


@dataclass(eq=False, slots=True)
class Stretch:
    """Successive tokens that the same sentences have."""

    keys: Keys
    slots: list[int]
    parent: "Stretch | None"
    users: int = 0
    is_filled: bool = False  # the model has read it
    children: dict[Hashable, "Stretch"] = field(default_factory=dict)  # by their first key

    def with_ancestors(self) -> Iterator["Stretch"]:
        """From itself up, without the root."""
        stretch = self
        while stretch.parent:
            yield stretch
            stretch = stretch.parent

    def all_slots(self) -> list[int]:
        return [slot for stretch in reversed(list(self.with_ancestors())) for slot in stretch.slots]

    def unfilled(self) -> int:
        """Of all its slots. They are the last ones."""
        return sum(len(stretch.slots) for stretch in self.with_ancestors() if not stretch.is_filled)

    def mark_filled(self) -> None:
        for stretch in self.with_ancestors():
            stretch.is_filled = True


class Prompts:
    """A stretch that no sentence uses stays until its slots are needed, since a later one may start with it."""

    def __init__(self) -> None:
        self.in_use = self.shared = self.idle_slots = 0  # the shared ones are those with several users
        self._root = Stretch((), [], None)
        self._idle: dict[Stretch, None] = {}  # the longest unused first, and so a child before its parent

    def hold(self, keys: Keys) -> tuple[Stretch, Keys]:
        """Use the longest start of `keys` that is known. Returns its last stretch, and the keys that remain."""
        last = self._root
        while keys and (child := last.children.get(keys[0])):
            if keys[: len(child.keys)] != child.keys:
                pairs = enumerate(zip(keys, child.keys, strict=False))
                child = self._split(child, next((index for index, (a, b) in pairs if a != b), len(keys)))
            last, keys = child, keys[len(child.keys) :]
            if not last.users:
                del self._idle[last]
                self.idle_slots -= len(last.slots)
            self._count(last, 1)
        return last, keys

    def extend(self, last: Stretch, keys: Keys, slots: list[int]) -> Stretch:
        """With what `hold` returned."""
        if keys:
            last.children[keys[0]] = last = Stretch(keys, slots, last)
            self._count(last, 1)
        return last

    def release(self, last: Stretch) -> None:
        for stretch in last.with_ancestors():
            self._count(stretch, -1)
            if not stretch.users:
                self._idle[stretch] = None
                self.idle_slots += len(stretch.slots)

    def evict(self, count: int) -> list[int]:
        """At least so many idle slots."""
        slots: list[int] = []
        while len(slots) < count:
            stretch = next(iter(self._idle))
            assert stretch.parent
            del self._idle[stretch], stretch.parent.children[stretch.keys[0]]
            slots += stretch.slots
        self.idle_slots -= len(slots)
        return slots

    def mark_all_unfilled(self) -> None:
        stretches = [self._root]
        while stretches:
            stretch = stretches.pop()
            stretch.is_filled = False
            stretches += stretch.children.values()

    def _count(self, stretch: Stretch, change: int) -> None:
        before, stretch.users = stretch.users, stretch.users + change
        self.in_use += len(stretch.slots) * ((stretch.users > 0) - (before > 0))
        self.shared += len(stretch.slots) * ((stretch.users > 1) - (before > 1))

    def _split(self, tail: Stretch, length: int) -> Stretch:
        """Returns the new first part. Sentences refer to the stretch that they end with, so that keeps the rest."""
        assert tail.parent
        head = Stretch(tail.keys[:length], tail.slots[:length], tail.parent, tail.users, tail.is_filled)
        tail.parent.children[head.keys[0]], head.children[tail.keys[length]] = head, tail
        tail.keys, tail.slots, tail.parent = tail.keys[length:], tail.slots[length:], head
        if not head.users:
            self._idle[head] = None
        return head
