"""The same three jobs, in each form in which an admin may bring them."""

import gzip
import io
from datetime import UTC, datetime

import pytest

from blahp_py.errors import BadRequest
from blahp_py.forecast.logs.reading import read_file

HOUR = 3600
T0 = int(datetime(2026, 3, 13, tzinfo=UTC).timestamp())
JOBS = [(0, 2, 8, "n1"), (1, 14, 16, "n[2-3,5,7]"), (13, 40, 2, "n1")]
PARSABLE = """\
JobID|JobName|User|State|AllocCPUS|Start|End|Elapsed|NodeList
1|first|ada|COMPLETED|8|2026-03-13T00:00:00|2026-03-13T02:00:00|02:00:00|n1
1.batch|batch||COMPLETED|8|2026-03-13T00:00:00|2026-03-13T02:00:00|02:00:00|n1
2_7|array|bo|CANCELLED by 0|16|2026-03-13T01:00:00|2026-03-13T14:00:00|13:00:00|n[2-3,5,7]
2_7.0|step||CANCELLED|16|2026-03-13T01:00:00|2026-03-13T14:00:00|13:00:00|n[2-3,5,7]
3+1|part|ada|RUNNING|2|2026-03-13T13:00:00|Unknown|1-03:00:00|n1
4|waits|ada|PENDING|4|Unknown|Unknown|00:00:00|None assigned
5|gave up|bo|CANCELLED by 9|4|None|2026-03-20T00:00:00|00:00:00|None assigned
6|no time|bo|CANCELLED by 9|4|2026-03-20T00:00:00|2026-03-20T00:00:00|00:00:00|None assigned
"""
ROWS = [line.split("|") for line in PARSABLE.splitlines()]
SWF = f"""\
; Computer: made up
; UnixStartTime: {T0}
; MaxNodes: 4
; MaxProcs: 32

1     0    0  7200  8 -1 -1  8 -1 -1 1 1 1 -1 -1 -1 -1 -1
2   600 3000 46800 16 -1 -1 12 -1 -1 1 1 1 -1 -1 -1 -1 -1
3 46800   -1 97200 -1 -1 -1  2 -1 -1 1 1 1 -1 -1 -1 -1 -1
4 50000   10    -1  4 -1 -1  4 -1 -1 5 1 1 -1 -1 -1 -1 -1
"""


def read(content):
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    return read_file(io.BufferedReader(io.BytesIO(data)), "log")


def spans(history):
    return [*zip((history.start - T0) / HOUR, (history.end - T0) / HOUR, history.cores, strict=True)]


def jobs(history):
    lists = history.node_lists
    return [(*span, lists.texts[place]) for span, place in zip(spans(history), lists.of_job, strict=True)]


def joined(rows, delimiter="|", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def columns(*names):
    return [[row[ROWS[0].index(name)] for name in names] for row in ROWS]


def fixed_width(rows=ROWS, **widths):
    """As sacct pads and truncates, by bytes."""

    def cell(text, width):
        data = text.encode()
        return (data if len(data) <= width else data[: width - 1] + b"+").rjust(width).decode(errors="surrogateescape")

    sizes = [widths.get(name, 20) for name in rows[0]]
    lines = [list(map(cell, row, sizes)) for row in rows]
    return joined([lines[0], ["-" * size for size in sizes], *lines[1:]], " ", " \n")


def with_times(layout):
    def respelled(text):
        return datetime.fromisoformat(text).strftime(layout) if text.startswith("2026") else text

    return joined([map(respelled, row) for row in ROWS])


FORMS = {
    "parsable2": PARSABLE,
    "parsable": joined(ROWS, end="|\n"),
    "no steps": joined(row for row in ROWS if "." not in row[0]),
    "reversed columns": joined(row[::-1] for row in ROWS),
    "capitals": PARSABLE.replace("JobID", "JOBID").replace("AllocCPUS", "ncpus"),
    "CR LF and a BOM": "\N{BYTE ORDER MARK}" + joined(ROWS, end="\r\n"),
    "blank lines": joined(ROWS, end="\n\n"),
    "a prompt above": "$ sacct -P -o JobID,Start,End\nsacct: warning: slow\nJobs, from start to end\n" + PARSABLE,
    "gzip": gzip.compress(PARSABLE.encode()),
    "semicolons": joined(ROWS, ";"),
    "tabs": joined(ROWS, "\t"),
    "a delimiter of two letters": joined(ROWS, "::"),
    "quoted commas": joined(([f'"{field}"' for field in row] for row in ROWS), ","),
    "quoted bars": joined([f'"{field}"' for field in row] for row in ROWS),
    "commas and spaces": joined(([f'"{field}"' for field in row] for row in ROWS), ", "),
    "bare commas": joined(columns("JobID", "NodeList", "Start", "End", "Elapsed", "AllocCPUS"), ","),
    "a bar and a quote in a name": PARSABLE.replace("first", '"a|b|c'),
    "a name that is no UTF-8": PARSABLE.replace("first", "gr\udcf6\udcdfe"),
    "no End": joined(columns("JobID", "Start", "Elapsed", "AllocCPUS", "NodeList")),
    "steps told by their user": joined(columns("User", "Start", "End", "Elapsed", "AllocCPUS", "NodeList")),
    "fixed width": fixed_width(),
    "fixed width, stripped": "".join(line.rstrip() + "\r\n" for line in fixed_width().splitlines()),
    "fixed width, harmless truncation": fixed_width(JobID=4, JobName=7, State=6),
    "fixed width with wide letters": fixed_width([[field.replace("first", "größe") for field in r] for r in ROWS]),
    "fixed width, twice": fixed_width() * 2,
    **{
        layout: with_times(layout)
        for layout in (
            "%s", "%F %T", "%F %R", "%FT%T.000Z", "%Y/%m/%d %T", "%d.%m.%Y %R", "%d/%m/%Y %T", "%D %T", "%c",
            "%-m/%-d/%Y %-I:%M %p", "%d %b %Y %T UTC", "%F-%T",
        )
    },
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_listing_gives_the_same_jobs(form):
    assert jobs(read(FORMS[form])) == JOBS


def test_cores_come_from_tres_or_from_the_request():
    tres = read(f"JobID|Start|End|AllocTRES\n1|{T0}|{T0 + HOUR}|billing=3,cpu=1.50K,mem=1G\n2|None|None|\n")
    assert spans(tres) == [(0, 1, 1536)]
    asked = read(f"JobID|Start|End|ReqCPUS\n1|{T0}|{T0 + HOUR}|4\n")
    assert (spans(asked), "asked for" in asked.assumptions[0]) == ([(0, 1, 4)], True)


def test_a_running_job_without_elapsed_lasts_until_the_log_ends():
    history = read(joined(columns("JobID", "Start", "End", "AllocCPUS")[:-1]))
    assert spans(history)[-1] == (13, 14, 2)
    assert history.assumptions == ["Taken to run until the log ends, for lack of an end: 1 job."]


def test_without_start_the_ended_jobs_are_known():
    assert spans(read(joined(columns("JobID", "End", "Elapsed", "AllocCPUS")))) == [(0, 2, 8), (1, 14, 16)]


def test_joined_listings_count_a_job_once_and_a_requeued_job_for_each_run():
    heading = "JobID|Start|End|NCPUS\n"
    earlier = f"{heading}1|{T0}|Unknown|4\n"
    later = f"{heading}1|{T0}|{T0 + HOUR}|4\n1|{T0 + 2 * HOUR}|{T0 + 3 * HOUR}|4\n2|{T0}|{T0 + HOUR}|4\n"
    assert sorted(spans(read(later + earlier))) == [(0, 1, 4), (0, 1, 4), (2, 3, 4)]


def test_times_are_local_also_when_the_clocks_change(zone):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    rows = ["1|2026-03-29T01:00:00|2026-03-29T04:00:00|02:00:00|1", "2|2026-10-25T02:50:00|2026-10-25T02:10:00|20:00|1"]
    history = read("\n".join(["JobID|Start|End|Elapsed|NCPUS", *rows]))
    assert [*(history.end - history.start)] == [2 * HOUR, 20 * 60]


def test_a_truncated_node_list_is_named_and_not_used():
    history = read(fixed_width(NodeList=8))
    assert (spans(history), history.node_lists) == ([job[:3] for job in JOBS], None)
    assert "NodeList is truncated, as in 'n[2-3,5+'" in history.assumptions[0]


@pytest.mark.parametrize("nodes", ["", ",", "None assigned"])
def test_nodes_are_used_only_if_every_job_has_some(nodes):
    history = read(PARSABLE.replace("n[2-3,5,7]", nodes))
    assert (history.node_lists, history.assumptions) == (
        None,
        ["Some jobs that ran have no NodeList, so it is not used."],
    )


def test_a_job_that_ran_on_no_cores_is_pointed_out():
    assert read(PARSABLE.replace("|8|", "||")).assumptions == ["Left out, for running on no cores: 1 job."]


def test_a_listing_of_one_user_s_jobs_is_doubted():
    assert not read(PARSABLE).assumptions
    assert "--allusers" in read(PARSABLE.replace("|bo|", "|ada|")).assumptions[0]


@pytest.mark.parametrize("content", [SWF, SWF.replace("\n", "\r\n").replace("  ", "\t"), gzip.compress(SWF.encode())])
def test_swf(content):
    history = read(content)
    assert (spans(history), history.stated_cores) == ([job[:3] for job in JOBS], 32)
    assert [text.rpartition(": ")[2] for text in history.assumptions] == ["1 job."] * 3


def test_swf_counts_the_runs_of_a_swapped_job_and_not_their_sum():
    lines = [(0, 30, 1), (0, 10, 2), (50, 20, 3)]
    history = read("".join(f"7 0 {wait} {run} 4 -1 -1 4 -1 -1 {status}{' -1' * 7}\n" for wait, run, status in lines))
    assert ([*history.start], [*history.end], history.stated_cores) == ([0, 50], [10, 70], None)


BAD = {
    "neither SWF nor a listing": ["", "Dear colleague,\n", joined(ROWS[1:])],
    "not text": [PARSABLE.encode("utf-16"), b"\xfd7zXZ\0"],
    "damaged or cut short": [gzip.compress(PARSABLE.encode())[:-20]],
    "longer than 1 MiB": ["x" * (2 << 20)],
    "needs AllocCPUS, and two of Start, End and Elapsed": [joined(columns("JobID", "State", "AllocCPUS"))],
    "No job in it has run": [joined(ROWS[:1]), joined([ROWS[0], ROWS[6]]), "; MaxProcs: 4\n"],
    "Line 3: the time '2026-03-1\\+' is truncated": [fixed_width(Start=10)],
    "Line 3: the time '2026-03-13T00:00\\+' is truncated": [fixed_width(Start=17)],
    "JobID '1234\\+' is truncated": [fixed_width([ROWS[0][:1] + ROWS[0][4:], ["123456", *ROWS[1][4:]]], JobID=5)],
    "cores 'billing=8\\+' is truncated": [f"JobID|Start|End|AllocTRES\n1|{T0}|{T0}|billing=8+\n"],
    "Elapsed '1-03:00:\\+' is truncated": [fixed_width(columns("JobID", "Start", "Elapsed", "AllocCPUS"), Elapsed=9)],
    "2: the time '01/02/2026 10:00' is ambiguous": ["JobID|Start|End|NCPUS\n1|01/02/2026 10:00|01/02/2026 11:00|1"],
    "has no year": [with_times("%d %b %R"), with_times("Ystday %R")],
    "has no time of day": [with_times("%F")],
    "does not exist": [PARSABLE.replace("T02:00", "T25:00")],
    "out of range": [with_times("%s000")],
    "Line 2: 'eight' is no number of cores": [PARSABLE.replace("|8|", "|eight|")],
    "Line 9 has 7 fields under 9 headings": [PARSABLE[:-30]],
    "Line 4 cannot be cut into fields": [fixed_width().replace("1.batch", "1.batch and more")],
    "has steps, but no JobID": [joined(columns("JobName", "Start", "End", "AllocCPUS"))],
    "mixes the clusters a, b": [f"JobID|Cluster|Start|End|NCPUS\n1|a|{T0}|{T0 + 1}|1\n1|b|{T0}|{T0 + 1}|1\n"],
    "Line 9 has 15 fields, and a job in SWF has 18": [SWF[:-10]],
    "Line 6 has a field that is no number": [SWF.replace("7200", word) for word in ("long", "nan", "1e30")],
}  # fmt: skip


@pytest.mark.parametrize("message", BAD)
def test_a_log_that_cannot_be_read_rightly_is_refused_with_the_cause(message):
    for content in BAD[message]:
        with pytest.raises(BadRequest, match=message):
            read(content)
