"""The URLs and times that an admin types, and where ledgers are looked for."""

import os
import time
from datetime import UTC

import pytest

from blahp_py.archive import reports
from blahp_py.archive.copying.ledgers import find_ledgers
from blahp_py.archive.database import Archive
from blahp_py.archive.location import ArchiveError, url_in_argument, url_in_file
from blahp_py.host.account import user_name
from blahp_py.notation.times import parse_time

URL = "postgresql://writer:s3cret@db/blahp"


def url_file(folder, content, mode=0o600):
    path = folder / "archive.url"
    path.write_bytes(os.fsencode(content))
    path.chmod(mode)
    return path


@pytest.mark.parametrize("text", [URL, f"\ufeff# ours\r\n\r\n  {URL} \r\n", URL.replace("postgresql", "Postgres")])
def test_a_url_file_as_it_is_saved(tmp_path, text):
    url = url_in_file(url_file(tmp_path, text))
    assert (url.password, str(Archive(url))) == ("s3cret", "postgresql://writer:***@db/blahp")


@pytest.mark.parametrize(
    ("text", "mode", "message"),
    [
        (URL, 0o640, "chmod 600"),
        ("postgresql://db/blahp?password=s3cret", 0o644, "chmod 600"),
        (f"{URL}\n{URL}", 0o600, "one line"),
        ("", 0o600, "one line"),
        (URL.encode("utf-16"), 0o600, "UTF-8"),
        ("mysql://writer:s3cret@db/blahp", 0o600, "must be"),
        ("postgresql://writer:s3cret/blahp", 0o600, "must be"),
        ("postgresql://writer:a@s3cret@db/blahp", 0o600, "%40"),
        ("sqlite:////archive.sqlite?timeout=long", 0o600, "no options"),
        ("sqlite:///archive.sqlite", 0o600, "four slashes"),
    ],
)
def test_a_bad_url_file_is_refused_without_its_password(tmp_path, text, mode, message):
    with pytest.raises(ArchiveError, match=message) as refusal:
        url_in_file(url_file(tmp_path, text, mode))
    assert "s3cret" not in str(refusal.value)


def test_a_password_is_no_argument():
    with pytest.raises(ArchiveError, match="pgpass"):
        url_in_argument(URL)


def test_a_new_sqlite_archive_is_private_and_a_reader_makes_none(archive, tmp_path):
    assert reports.totals(archive) == []
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("archive.sqlite*")} == {0o600}
    with pytest.raises(ArchiveError, match="No such file"):
        reports.totals(Archive(url_in_argument(f"{tmp_path}/typo"), read_only=True))
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("text", ["2026-01-02", "2026/1/2 0:00", "20260102", "2026-01-02t01:00+01:00", " 1767312000"])
def test_dates(text):
    assert parse_time(text, UTC) == 1767312000


@pytest.mark.parametrize("text", ["90m", "1.5H", "5400 seconds ago", "now-90minutes"])
def test_ages(text, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 10_000)
    assert parse_time(text) == 4600


def test_a_ledger_counts_only_in_its_owner_s_private_folder(tmp_path):
    def ledger_in(name):
        (tmp_path / name).mkdir(0o700, parents=True)
        (tmp_path / name / "ledger.sqlite").touch()
        return tmp_path / name

    def found():
        return [ledger.path.parent for ledger in find_ledgers(tmp_path / "site", tmp_path)]

    fallback, _ = ledger_in(f"blahp-py-{user_name()}"), ledger_in("site/somebody-else")
    assert found() == [fallback]
    own = ledger_in(f"site/{user_name()}")
    assert found() == [own]
    own.chmod(0o777)
    assert found() == [fallback]
