"""An event that the user's function decides. It is asked only about prefixes that a search reaches."""

from distsearch.records.event_function import EventFunction
from distsearch.search.judges.base import Judge, Prefix
from distsearch.search.judges.texts import settled_text
from distsearch.search.protocol import Codec


class FunctionJudge(Judge):
    def __init__(self, codec: Codec, longest: int, function: EventFunction) -> None:
        super().__init__(codec, longest)
        self._function = function

    def _judge(self, prefix: Prefix, state: None, finished: bool) -> tuple[None, bool | None]:
        return None, self._function.verdict(settled_text(self.codec, prefix.tokens, finished).strip(), finished)
