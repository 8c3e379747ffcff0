"""All attempts that match, as CSV. They are fetched a page at a time, so memory does not grow with them."""

from collections.abc import Iterator

from starlette.responses import Response, StreamingResponse

from blahp_py.archive.paging import Page
from blahp_py.archive.records import Attempt
from blahp_py.notation.rows import csv_lines, for_programs
from blahp_py.portal.backend import Backend
from blahp_py.portal.backend.jobs import MAX_PAGE, JobQuery


def csv_response(backend: Backend, query: JobQuery) -> Response:
    query = query.model_copy(update={"limit": MAX_PAGE})
    first = backend.jobs.attempts(query)  # While a mistake can still have its status.
    headers = {"Content-Disposition": 'attachment; filename="jobs.csv"'}
    return StreamingResponse(_chunks(backend, query, first), media_type="text/csv", headers=headers)


def _chunks(backend: Backend, query: JobQuery, page: Page[Attempt]) -> Iterator[str]:
    yield from csv_lines(Attempt._fields, [])
    while True:
        _, *lines = csv_lines(Attempt._fields, (for_programs(row._asdict()) for row in page.rows))
        yield "".join(lines)
        if page.next is None:
            return
        page = backend.jobs.attempts(query.model_copy(update={"after": str(page.next)}))
