"""What latentzoo raises and warns."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or the model cannot be used as given. The message names the cause and the cure."""


class ConvergenceWarning(UserWarning):
    """The sampler reached its cap without converging."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [f"{name:g}" if isinstance(name, float) else repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not one of `choices`."""
    choices = list(choices)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {what} {name!r}.{hint} Choose from {listing(choices, most=20)}.")
