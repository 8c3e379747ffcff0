"""Finds the attributes that have no effect, by translating again without each."""

import re
from collections.abc import Collection

from blahp_py.admin.offline.chain import Chain, Preview
from blahp_py.admin.offline.gridmanager import value
from blahp_py.admin.offline.reading import Ad
from blahp_py.admin.offline.routing import copy_of
from blahp_py.errors import GatewayError

MAX_TRIES = 100
# Of a job's hundred attributes, those in which a submitter asks for something.
_WISH = re.compile(
    r"(Request(?!Disk)|Batch|remote_|default_|GPU|Acc(oun)?t(ing)?Group$).*|m(ax|in)(Memory|WallTime)|xcount|queue"
    r"|JobFlavou?r|(Node|Host|MIC)Number|SMPGranularity|HostSMPSize|WholeNodes|WantWholeNode|CERequirements",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(r"(remote_)?(gridtype|GridResource|JobUniverse)", re.IGNORECASE)


def without_effect(given: Ad, preview: Preview, chain: Chain, typed: Collection[str]) -> dict[str, str]:
    """Their names and values. `typed` are more names to try."""
    names = [name for name in given if not chain.is_job(given) or _WISH.fullmatch(name) or name in typed]
    tried = sorted(name for name in names if _says_something(given, name))[:MAX_TRIES]
    return {
        name: repr(given.lookup(name))
        for name in tried
        if _script_without(name, given, chain) == preview.translation.script
    }


def _says_something(ad: Ad, name: str) -> bool:
    is_blank = repr(ad.lookup(name)) == "undefined" or value(ad, name) in ("", "/dev/null")
    return not is_blank and not _BOOKKEEPING.fullmatch(name)


def _script_without(name: str, given: Ad, chain: Chain) -> str | None:
    ad = copy_of(given)
    del ad[name]
    try:
        return chain.follow(ad).translation.script
    except GatewayError:
        return None
