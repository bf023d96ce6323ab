"""Changing a model only while we run it, since its owner may still use it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

Swap = tuple[Any, str, Any]  # a module or a config, the name of its attribute, and the value to put there

_ABSENT = object()
_ONE_AT_A_TIME = threading.RLock()  # two threads may have wrapped the same model


@contextmanager
def swapped(swaps: Sequence[Swap]) -> Iterator[None]:
    with _ONE_AT_A_TIME:
        before = [(owner.__dict__, name, vars(owner).get(name, _ABSENT)) for owner, name, _ in swaps]
        try:
            for owner, name, value in swaps:
                owner.__dict__[name] = value
            yield
        finally:
            for attributes, name, value in before:
                if value is _ABSENT:
                    attributes.pop(name, None)
                else:
                    attributes[name] = value


def configs_of(model: Any) -> list[Any]:
    """A part of a model may have a config of its own."""
    return list({id(config): config for each in model.modules() if (config := vars(each).get("config"))}.values())


def is_intercepted(module: Any) -> bool:
    """By a hook, or by a forward method of the module's own."""
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    # transformers leaves hooks of its own behind, which only record.
    return "forward" in vars(module) or not all(getattr(h, "__module__", "").startswith("transformers.") for h in hooks)


class _Reached(BaseException):
    """No `except Exception` in a model may catch this."""


@contextmanager
def until(module: Any) -> Iterator[list[Any]]:
    """End a forward pass just before `module` would run. The list then holds its arguments and keyword arguments."""
    arguments: list[Any] = []

    def stop(*args: Any, **kwargs: Any) -> None:
        arguments.extend((args, kwargs))
        raise _Reached

    with swapped([(module, "forward", stop)] if module is not None else []), suppress(_Reached):
        yield arguments
