"""Looks into ClassAds. HTCondor takes any bytes in a string, and its library raises on those that are not UTF-8."""

from typing import Any, TypeAlias

import classad2

Ad: TypeAlias = Any
"""A classad2.ClassAd. The library has no types."""


def has(ad: Ad, name: str) -> bool:
    try:
        return name in ad
    except UnicodeDecodeError:
        return True


def value(ad: Ad, name: str) -> object:
    try:
        found = ad.eval(name) if has(ad, name) else None
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")
    return None if isinstance(found, classad2.Value) else found


def text(ad: Ad, name: str) -> str:
    return found if isinstance(found := value(ad, name), str) else ""


def job_id(job: Ad) -> str:
    return f"{value(job, 'ClusterId')}.{value(job, 'ProcId')}"


def copy_of(ad: Ad) -> Ad:
    return classad2.ClassAd(repr(ad))
