"""A checkpoint's chat template, rendered so that a prompt depends on nothing but its text."""

import inspect
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from distsearch.records import Decoding, Unsearchable, UserError
from distsearch.records.chat import ROLES
from distsearch.records.errors import first_line

CHAT_DATE = datetime(2025, 1, 1)  # what a template gets when it asks for the time
# Hides the function that reads the clock. A template can be handed only plain data, hence a table of replacements.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set time = namespace(text=format) %}"
    "{% for code, value in fixed_time %}{% set time.text = time.text | replace(code, value) %}{% endfor %}"
    "{{ time.text }}{% endmacro %}\n"
)
_TIME_CODES = [f"%{flag}{letter}" for flag in ("", "-") for letter in "aAbBcCdDeFGhHIjmMpRSTuUVwWxXyYzZ"] + ["%f"]
_ANSWER = "31415926"  # digits, which no filter of a template is likely to change
_THINKING_SWITCHES = ("enable_thinking", "thinking", "enable_reasoning")


class Chat:
    def __init__(self, tokenizer: Any, decoding: Decoding, now: datetime = CHAT_DATE) -> None:
        self._tokenizer = tokenizer
        self._system, self._examples, self._options = decoding.system, decoding.examples, decoding.chat_option
        self._fixed_time = [[code, now.strftime(code)] for code in _TIME_CODES]
        if re.search(r"\|\s*random\b|\blipsum\(", str(tokenizer.chat_template)):
            raise UserError("the chat template draws random text, so no result could be repeated: use --prompt alone")
        arguments = {*inspect.signature(tokenizer.apply_chat_template).parameters, "messages"} - {"tools", "documents"}
        if taken := sorted(arguments.intersection(self._options)):
            raise UserError(f"the chat option {taken[0]} is no switch of the template; leave it out")
        failures = []
        # A template that wants a list of parts may fail on a string, or drop it without a word.
        for self.wants_parts in (False, True):
            try:
                if not (omitted := self._omitted()):
                    return
                failures.append(f"the chat template leaves out {omitted}")
            except Unsearchable as error:
                failures.append(str(error))
        raise UserError(f"{failures[0]}; leave out the chat's settings and write the whole prompt with --prompt")

    def prompt(self, text: str) -> str:
        return self._render(text)

    def warnings(self) -> list[str]:
        template, prompt = str(self._tokenizer.chat_template), self.prompt("a")
        words = set(re.findall(r"\w+", template))
        found = [
            f"the chat template has no switch {name}, so that option does nothing"
            for name in self._options
            if name not in words
        ]
        thinks = "this model first thinks aloud, so outputs are long and hold its thoughts"
        for switch in _THINKING_SWITCHES:
            with suppress(Unsearchable):
                if switch in words and self._render("a", **{switch: False}) != prompt:
                    return [*found, f"{thinks}; turn that off with --chat-option {switch}=false"]
        if "reasoning_effort" in words and "reasoning_effort" not in self._options:
            found.append(f"{thinks}; shorten that with --chat-option reasoning_effort=low")
        elif prompt.rstrip().endswith("<think>"):
            found.append(f"{thinks}; its chat template has no switch for that")
        return found

    def turn_end(self) -> int | None:
        """The first token after an answer, other than white space."""
        try:
            _, answered, after = self._render("a", _ANSWER).rpartition(_ANSWER)
        except Unsearchable:
            return None
        ids = self._tokenizer(after.lstrip() if answered else "", add_special_tokens=False)["input_ids"]
        return next((token for token in ids if self._tokenizer.decode([token]).strip()), None)

    def _omitted(self) -> str | None:
        """What the template drops of the conversation. Many trim or escape a text, so each is tried with a change."""
        prompt = self.prompt("a")
        if prompt == self.prompt("b"):
            return "the user's message"
        if self._system is not None and prompt == self._apply([("system", f"{self._system}b"), *self._turns("a")[1:]]):
            return "the system message"
        turns = self._turns("a")
        for place in range(len(turns) - 1 - 2 * len(self._examples), len(turns) - 1)[:2]:
            role, text = turns[place]
            if prompt == self._apply([*turns[:place], (role, f"{text}b"), *turns[place + 1 :]]):
                return "the examples"
        return None

    def _turns(self, *last: str) -> list[tuple[str, str]]:
        system = [] if self._system is None else [("system", self._system)]
        return [*system, *(turn for texts in (*self._examples, last) for turn in zip(ROLES, texts, strict=False))]

    def _render(self, *last: str, **switches: Any) -> str:
        return self._apply(self._turns(*last), **switches)

    def _apply(self, turns: list[tuple[str, str]], **switches: Any) -> str:
        messages = [
            {"role": role, "content": [{"type": "text", "text": text}] if self.wants_parts else text}
            for role, text in turns
        ]
        options: dict[str, Any] = self._options | switches
        options |= {"add_generation_prompt": turns[-1][0] == "user", "tokenize": False, "fixed_time": self._fixed_time}
        try:
            template = self._tokenizer.get_chat_template(tools=options.get("tools"))
            if "strftime_now" in template:
                options["chat_template"] = _FIXED_CLOCK + template
            return str(self._tokenizer.apply_chat_template(messages, **options))
        except Exception as error:  # a template is a program, and can raise anything
            raise Unsearchable(f"the chat template fails: {first_line(error)}") from error
