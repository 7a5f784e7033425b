"""`-k` expressions: words that a case's id must hold, joined by `and`, `or`, `not` and parentheses."""

import re
from collections.abc import Callable

from parity_run import limits
from parity_run.errors import UsageError

Matcher = Callable[[str], bool]

_TOKEN = re.compile(r'"(?:[^"]|"")*"|[()]|[^\s()"]+|"')


def compile_keywords(expression: str) -> Matcher:
    """As in pytest, a word matches anywhere in the id, in any letter case. Quotes keep a word whole."""
    tokens = _TOKEN.findall(expression)[::-1]

    def refusal(problem: str) -> UsageError:
        return UsageError(f"-k {expression[:200]!r}: {problem}. Join words with and, or, not.")

    def take(token: str) -> bool:
        return bool(tokens) and tokens[-1] == token and bool(tokens.pop())

    def either(depth: int) -> Matcher:
        choices = [both(depth)]
        while take("or"):
            choices.append(both(depth))
        return lambda text: any(choice(text) for choice in choices)

    def both(depth: int) -> Matcher:
        parts = [single(depth)]
        while take("and"):
            parts.append(single(depth))
        return lambda text: all(part(text) for part in parts)

    def single(depth: int) -> Matcher:
        if depth > limits.NESTING:
            raise refusal(f"nested deeper than the limit of {limits.NESTING} levels")
        if take("not"):
            negated = single(depth + 1)
            return lambda text: not negated(text)
        if take("("):
            inner = either(depth + 1)
            if not take(")"):
                raise refusal("a parenthesis is not closed")
            return inner
        if not tokens or tokens[-1] in (")", "and", "or", '"'):
            raise refusal(f"expected a word {f'before {tokens[-1]}' if tokens else 'at the end'}")
        token = tokens.pop()
        word = (token[1:-1].replace('""', '"') if token[0] == '"' else token).lower()
        return lambda text: word in text

    if not tokens:
        return lambda text: True
    matcher = either(0)
    if tokens:
        raise refusal(f"unexpected {tokens[-1]}")
    return lambda text: matcher(text.lower())
