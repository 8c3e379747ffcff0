"""The tree's file. It is a stored format: see docs/formats.md."""

import json
from typing import Any, cast

from blahp_py.backfill import orders
from blahp_py.backfill.groups import Group, Setting, Tree
from blahp_py.errors import BadRequest, GatewayError
from blahp_py.host.files import replace_file

PATH = orders.PATH.with_name("groups.json")
VERSION = 1
MAX_SIZE = 1 << 20


def read() -> Tree:
    try:
        with PATH.open(encoding="utf-8-sig") as file:
            return _tree(json.loads(file.read(MAX_SIZE)))
    except FileNotFoundError:
        return Tree([])
    except (BadRequest, ValueError, RecursionError) as error:
        raise GatewayError(f"{PATH} cannot be used: {error}") from None


def write(tree: Tree) -> None:
    groups = {each.name: {"members": each.members, **each.settings, "has_account": each.has_account} for each in tree}
    replace_file(PATH, json.dumps({"version": VERSION, "groups": groups}, indent=2) + "\n")


def _tree(document: Any) -> Tree:
    match document:
        case {"version": 1, "groups": dict(groups)}:
            return Tree([_group(name, fields) for name, fields in groups.items()])
    raise ValueError(f"it does not hold groups of format {VERSION}.")


def _group(name: str, fields: Any) -> Group:
    match fields:
        case {"members": list(members), "has_account": bool(has_account), **settings}:
            return Group(name, tuple(map(str, members)), cast("dict[str, Setting]", settings), has_account)
    raise ValueError(f"{name} lacks members or has_account.")
