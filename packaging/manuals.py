"""Writes the manual pages and bash's completion from the commands' own help: `manuals.py /usr/local/share`."""

import importlib.metadata
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import typer

from blahp_py.admin.main import _application
from blahp_py.protocol.shell import USAGE


@dataclass(frozen=True)
class Page:
    words: tuple[str, ...]
    help: str
    usage: str = ""
    parameters: list[tuple[str, str]] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    commands: list["Page"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "-".join(self.words)

    @property
    def summary(self) -> str:
        return " ".join(self.help.split()).partition(". ")[0].removesuffix(".")

    def family(self) -> Iterator["Page"]:
        yield self
        for command in self.commands:
            yield from command.family()


def page_of(command: Any, words: tuple[str, ...]) -> Page:
    context = command.context_class(command, help_option_names=["-h", "--help"])
    shown = [each for each in command.get_params(context) if each.get_help_record(context)]
    return Page(
        words,
        inspect.cleandoc(command.help).replace("\b\n", ""),
        " ".join(command.collect_usage_pieces(context)),
        [each.get_help_record(context) for each in shown],
        [word for each in shown for word in (*each.opts, *each.secondary_opts) if word.startswith("-")],
        [page_of(child, (*words, name)) for name, child in getattr(command, "commands", {}).items()],
    )


def roff(text: str) -> str:
    """One line of plain text. Without the leading \\&, a dot or an apostrophe there would be a request."""
    escapes = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga"}
    spelt = (escapes.get(letter, letter if letter.isascii() else rf"\[u{ord(letter):04X}]") for letter in text)
    return r"\&" + " ".join("".join(spelt).split())


def render(template: str, target: Path, **values: object) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    jinja = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    jinja.filters["roff"] = roff
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(jinja.get_template(template).render(values), encoding="utf-8")


def write_manuals(share: Path) -> None:
    admin = page_of(typer.main.get_command(_application([])), ("blahp-py",))
    edition = {"version": importlib.metadata.version("blahp-py"), "date": date.today()}
    for page in (*admin.family(), Page(("blahp-py-gahp",), USAGE)):
        render("page.1.j2", share / f"man/man1/{page.name}.1", page=page, **edition)
    render("completion.bash.j2", share / "bash-completion/completions/blahp-py", pages=list(admin.family()))


if __name__ == "__main__":
    write_manuals(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
