"""The user's function that decides an event."""

import hashlib
import symtable
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib.util import decode_source
from types import ModuleType
from typing import Any, Self

from distsearch.records.errors import ConstraintFailure, UserError, first_line

Function = Callable[[str, bool], Any]


class EventFunction(str):
    """Its value is the function's name and the digest of its file, which is all that a run stores of it.

    The code travels only in this object. So nothing that is read from a stored run can be run, and a secret in the file
    stays out of the manifest.
    """

    source = b""
    given: Function | None = None  # from Python, in place of a file

    @classmethod
    def of_file(cls, file: str, name: str, source: bytes) -> Self:
        """It does not run the file."""
        try:
            symbols = symtable.symtable(decode_source(source), file, "exec").get_symbols()
        except (SyntaxError, ValueError) as error:
            raise UserError(f"{file} is not Python: {first_line(error)}") from None
        if not any(each.get_name() == name and each.is_local() for each in symbols):
            raise UserError(f"{file} defines no {name}; add def {name}(text, finished)")
        function = cls(f"{name} (sha256 {hashlib.sha256(source).hexdigest()})")
        function.source = source
        return function

    @classmethod
    def of_callable(cls, given: Function) -> Self:
        function = cls(getattr(given, "__name__", type(given).__name__))
        function.given = given
        return function

    def verdict(self, text: str, finished: bool) -> bool | None:
        """Raises ConstraintFailure."""
        try:
            answer = (self.given or _loaded(self))(text, finished)
        except (Exception, SystemExit) as error:  # the line fails, and the others go on
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise ConstraintFailure(f"the event function raised {cause}, given {text[-40:]!r}") from error
        if answer is None and not finished:
            return None
        if type(answer).__name__ not in ("bool", "bool_"):  # NumPy has its own
            wanted = "True or False for a finished text" if finished else "True, False or None"
            raise ConstraintFailure(f"the event function gave {repr(answer)[:40]}, but must give {wanted}")
        return bool(answer)


@lru_cache(maxsize=16)
def _loaded(function: EventFunction) -> Function:
    module = sys.modules["_distsearch_event"] = ModuleType("_distsearch_event")  # dataclasses look their module up
    exec(compile(function.source, "<event function>", "exec"), vars(module))
    found: Function = getattr(module, function.partition(" ")[0])
    return found
