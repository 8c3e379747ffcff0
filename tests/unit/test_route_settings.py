"""What the doctor says of the route's settings, as admins mistype them."""

import pytest

from blahp_py.admin.common.route_settings import mistakes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("FLAVOURS", "'mañana' = { 24 * 60, 2000 }; short = { 0.5, 1 }"),
        ("ACCOUNTS", """'USER:Pilot' = "a, b"; 'vo:cms' = "c"; '*' = "grid";"""),
        ("ACCOUNTS", ""),
        ("ISSUER_VOS", """'https://tokens.example.org/atlas' = "atlas";"""),
        ("PARTITION", "backfill@beta"),
        ("GRID_RESOURCE", "batch slurm grid@login:2222 --rgahp-glite ~/glite"),
    ],
)
def test_what_the_route_can_use_passes(name, text):
    assert list(mistakes(f"BACKFILL_{name}", text)) == []


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("FLAVOURS", "'a' = { 1, 2 }; 'b' = { 45 };", "'b'"),
        ("FLAVOURS", "'a' = 45;", "'a'"),
        ("FLAVOURS", """'a' = { "45m", 5 };""", "'a'"),
        ("FLAVOURS", "'a' = { 45, 2GB };", "syntax"),
        ("FLAVOURS", "'ma\udcf1ana' = { 45, 2 };", "UTF-8"),
        ("ACCOUNTS", """'pilot' = "atlas";""", "'pilot'"),
        ("ACCOUNTS", """'user: pilot' = "atlas";""", "'user: pilot'"),
        ("ACCOUNTS", "'vo:atlas' = 'atlas';", "'vo:atlas'"),
        ("ACCOUNTS", """'*' = { "a", "b" };""", "'*'"),
        ("ISSUER_VOS", "'https://a' = atlas;", "'https://a'"),
        ("PARTITION", '"gaps"', '"gaps"'),
        ("PARTITION", "gaps # for now", "# for now"),
        ("GRID_RESOURCE", "grid@login", "grid@login"),
        ("MAX_JOBS", "", "empty"),
    ],
)
def test_a_mistake_is_named(name, text, named):
    [(problem, _)] = mistakes(f"BACKFILL_{name}", text)
    assert named in problem
