"""Reads options that take words, given one by one or split by commas."""

from collections.abc import Iterable

from blahp_py.errors import BadRequest
from blahp_py.text import excerpt, printable


def words_in(values: list[str] | None) -> list[str]:
    """Spelled as the archive spells them."""
    return [printable(word.strip()) for value in values or [] for word in value.split(",") if word.strip()]


def choices_in(values: list[str] | None, option: str, choices: Iterable[str]) -> list[str]:
    words, allowed = [word.lower().replace("-", "_") for word in words_in(values)], list(choices)
    if wrong := [word for word in words if word not in allowed]:
        raise BadRequest(f"{option} must be one of {', '.join(allowed)}, not '{excerpt(wrong[0])}'.")
    return list(dict.fromkeys(words))
