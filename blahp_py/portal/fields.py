"""The kinds of value in the portal's requests and answers."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, StringConstraints, WithJsonSchema

from blahp_py.notation.rows import iso_time

MAX_LINE = 500
MAX_NODES_TEXT = 20_000


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it has a character that cannot be printed")
    return text


def _reason(text: str) -> str:
    if not text.split():
        raise ValueError("say why")
    return _printable(" ".join(text.split()))


Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_LINE), AfterValidator(_printable)]
Name = Annotated[Line, StringConstraints(min_length=1)]
Nodes = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=MAX_NODES_TEXT),
    AfterValidator(_printable),
    Field(description="As Slurm writes them: n7, n[01-04], or m1@CLUSTER.", examples=["n[1-2]"]),
]
Moment = Annotated[
    float,
    PlainSerializer(iso_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}, mode="serialization"),
]
"""Seconds since 1970, which a program gets in ISO 8601."""


class Order(BaseModel):
    """A change. A misspelled field is refused, since without it the change could bind more than was meant."""

    model_config = ConfigDict(extra="forbid")

    reason: Annotated[
        str,
        StringConstraints(min_length=1, max_length=MAX_LINE),
        AfterValidator(_reason),
        Field(description="Why. Every user can read it."),
    ]
