"""A checkpoint's chat template, rendered so that a prompt depends on nothing but its text."""

import re
from datetime import datetime
from typing import Any

from distsearch.records import Unsearchable, UserError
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


class Chat:
    def __init__(self, tokenizer: Any, now: datetime = CHAT_DATE) -> None:
        self._tokenizer = tokenizer
        self._fixed_time = [[code, now.strftime(code)] for code in _TIME_CODES]
        if re.search(r"\|\s*random\b|\blipsum\(", str(tokenizer.chat_template)):
            raise UserError("the chat template draws random text, so no result could be repeated: use --prompt alone")
        failures = []
        # A template that wants a list of parts may fail on a string, or drop it without a word.
        for self.wants_parts in (False, True):
            try:
                if self.prompt("a") != self.prompt("b"):
                    return
                failures.append("the chat template leaves out the user's message")
            except Unsearchable as error:
                failures.append(str(error))
        raise UserError(f"{failures[0]}; leave out --chat and write the whole prompt with --prompt")

    def prompt(self, text: str) -> str:
        return self._render(text)

    def turn_end(self) -> int | None:
        """The first token after an answer, other than white space."""
        try:
            _, answered, after = self._render("a", _ANSWER).rpartition(_ANSWER)
        except Unsearchable:
            return None
        ids = self._tokenizer(after.lstrip() if answered else "", add_special_tokens=False)["input_ids"]
        return next((token for token in ids if self._tokenizer.decode([token]).strip()), None)

    def _render(self, *turns: str) -> str:
        messages = [
            {"role": role, "content": [{"type": "text", "text": text}] if self.wants_parts else text}
            for role, text in zip(("user", "assistant"), turns, strict=False)
        ]
        options: dict[str, Any] = {
            "add_generation_prompt": len(turns) == 1,
            "tokenize": False,
            "fixed_time": self._fixed_time,
        }
        try:
            template = self._tokenizer.get_chat_template()
            if "strftime_now" in template:
                options["chat_template"] = _FIXED_CLOCK + template
            return str(self._tokenizer.apply_chat_template(messages, **options))
        except Exception as error:  # a template is a program, and can raise anything
            raise Unsearchable(f"the chat template fails: {first_line(error)}") from error
