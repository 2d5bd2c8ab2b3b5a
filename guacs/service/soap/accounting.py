"""Our own operations on the history: finding jobs, summing usage, balances, and keeping a copy in step."""

from guacs.operations import changes, history, usage
from guacs.operations.balances import get_balances, get_lapsed, require_balances
from guacs.operations.benchmarks import get_benchmarks
from guacs.operations.history import require_history
from guacs.operations.statements import get_statement, require_statements
from guacs.protocol.usage import count_at_named
from guacs.protocol.wire.balances import balance_xml, lapsed_xml
from guacs.protocol.wire.benchmarks import benchmark_xml
from guacs.protocol.wire.changes import change_page_xml, running_job_xml
from guacs.protocol.wire.markup import child_text, is_true, tag
from guacs.protocol.wire.selection import read_selection
from guacs.protocol.wire.statements import statement_xml
from guacs.protocol.wire.usage import summary_xml
from guacs.service.soap.operation import Operation, Reply, Request, history_xml, number_in, within


def find_jobs(request: Request) -> Reply:
    body = request.body
    selection, newest_first = read_selection(body.find("{*}Selection")), is_true(child_text(body, "NewestFirst"))
    offset, limit = number_in(body, "Offset") or 0, number_in(body, "Limit")
    if measure := child_text(body, "Largest"):
        records = iter(history.largest_jobs(request.call, selection, measure, offset, limit))
    else:
        records = history.find_jobs(request.call, selection, newest_first=newest_first, offset=offset, limit=limit)
    return Reply(within("g:FindJobsResponse", history_xml(records)))


def summarize_usage(request: Request) -> Reply:
    body = request.body
    keys, measures = ([each.text or "" for each in body.iterfind(f"{{*}}{name}")] for name in ("GroupBy", "Measure"))
    selection, total = read_selection(body.find("{*}Selection")), is_true(child_text(body, "Total"))
    count_at = count_at_named(child_text(body, "CountAt") or "run")
    return Reply(
        summary_xml(usage.summarize_usage(request.call, keys, selection, measures, count_at=count_at, total=total))
    )


def get_running_jobs(request: Request) -> Reply:
    return Reply(within("g:GetRunningJobsResponse", map(running_job_xml, history.running_jobs(request.call))))


def balances(request: Request) -> Reply:
    projects = [(each.text or "").strip() for each in request.body.iterfind("{*}Project")]
    current = "".join(map(balance_xml, get_balances(request.call, projects)))
    return Reply(tag("g:GetBalancesResponse", current + lapsed_xml(get_lapsed(request.call, projects))))


def benchmarks(request: Request) -> Reply:
    return Reply(tag("g:GetBenchmarksResponse", "".join(map(benchmark_xml, get_benchmarks(request.call)))))


def get_changes(request: Request) -> Reply:
    page = changes.get_changes(request.call, child_text(request.body, "Cursor"), number_in(request.body, "Limit"))
    return Reply(change_page_xml(page))


def statement(request: Request) -> Reply:
    month, project = (child_text(request.body, name) for name in ("Month", "Project"))
    return Reply(statement_xml(get_statement(request.call, month or "", project)))


OPERATIONS = [
    Operation("g:FindJobs", find_jobs, admit=require_history),
    Operation("g:SummarizeUsage", summarize_usage, admit=require_history),
    Operation("g:GetRunningJobs", get_running_jobs),
    Operation("g:GetBalances", balances, admit=require_balances),
    Operation("g:GetBenchmarks", benchmarks, admit=require_history),
    Operation("g:GetChanges", get_changes, admit=require_history),
    Operation("g:GetStatement", statement, admit=require_statements),
]
