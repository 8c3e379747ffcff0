"""Turns CERequirements into the variables that blahpd gives a site script."""

import re
from collections import Counter

from blahp_py.errors import BadRequest
from blahp_py.translate.ad import STRING, SubmitAd

# The library has no API for walking an expression, but it prints every one in the same way.
_NAME = r"(?:\w++\.)*+(?!(?:true|false|undefined|error)\b)([A-Za-z_]\w*+)"
_VALUE = rf"({STRING}|-?\d++)"
_LITERAL = rf"({STRING}|-?\d[\d.E+-]*+|true|false|undefined)"
_COMPARES = r" (==|is|=\?=|<=|>=|<|>) "
_TERM = re.compile(
    rf"""(?:^|(?<=[(,])|(?<=&&\ )|(?<=\|\|\ )|(?<=[?:]\ ))
         (?: {_NAME}{_COMPARES.replace(" ", "[ ]")}{_VALUE}
           | {_VALUE}{_COMPARES.replace(" ", "[ ]")}{_NAME}
           | (?i:member)\({_LITERAL},{_NAME}\) )
         (?=$|[),]|\ (?:&&|\|\||[?:]))
       | {STRING} | '(?:[^'\\]++|\\.)*+'""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SUFFIXES = {"<": "_Max", "<=": "_Max", ">": "_Min", ">=": "_Min"}
_MIRROR = str.maketrans("<>", "><")


def read_ce_requirements(ad: SubmitAd) -> dict[str, str]:
    expression = ad.source("CERequirements")
    if re.fullmatch(STRING, expression, re.DOTALL):
        # As in blahpd, a string holds the expression, and one that cannot be parsed gives no variables.
        try:
            expression = SubmitAd(f"[held = {ad.text('CERequirements')}]").source("held")
        except BadRequest:
            return {}
    return requirement_variables(expression)


def requirement_variables(expression: str) -> dict[str, str]:
    """Names are bash's, such as `A`, `A_Max` or `A[0]`. A string keeps its double quotes and its escapes.

    As in blahpd, it loses every single quote. Workflow planners put those around a list of options.
    """
    found: dict[str, str] = {}
    members: Counter[str] = Counter()
    for term in _TERM.finditer(expression):
        name, operator, value, left_value, mirrored, right_name, member, array = term.groups()
        if array:
            found[f"{array}[{members[array]}]"] = member
            members[array] += 1
        elif name:
            found |= _comparison(name, operator, value)
        elif right_name:
            found |= _comparison(right_name, mirrored.translate(_MIRROR), left_value)
    return {name: value.replace("'", "") for name, value in found.items()}


def _comparison(name: str, operator: str, value: str) -> dict[str, str]:
    suffix = _SUFFIXES.get(operator, "")
    return {} if suffix and value.startswith('"') else {name + suffix: value}
