"""What benchmarks/overview.py runs in a fresh process: one call, timed."""

import inspect
import pickle
import sys

import evenhand as eh

MOST_REPEATS = 5
REPEAT_FOR_SECONDS = 0.4
WARM_UP_SECONDS = 1


def audit_to_html(path, page):
    report = eh.audit(path)
    report.to_html(page)
    return report


def with_proof(call, path):
    report = call()
    report.save_proof(path)
    return report


def outcome(result):
    """What was decided, so that a quick "unknown" does not pass for speed."""
    if hasattr(result, "shape") or isinstance(result, eh.EncodedModel):
        return None
    fields = result.to_dict()
    if "findings" in fields:
        return f"{len(fields['findings'])} findings"
    if "probability" in fields:
        return "unknown" if fields["probability"] is None else "solved"
    if isinstance(fields.get("unknown"), float) and not fields["verdict"]:
        return f"{1 - fields['unknown']:.0%} decided"
    bounds = [group["verified"] for group in fields.get("groups") or () if group.get("verified")]
    width = f", width {max(high - low for low, high in bounds):.2g}" if bounds else ""
    return f"{fields['verdict']}{width}"


def fastest(work, clock):
    times = []
    while len(times) < MOST_REPEATS and sum(times) < REPEAT_FOR_SECONDS:
        result = None  # The last result must not add to the peak.
        had_numba, start = "numba" in sys.modules, clock()
        result = work()
        if had_numba or "numba" not in sys.modules:  # Loading compiled code counts as an import.
            times.append(clock() - start)
    return min(times), outcome(result)


def time_call(warm_up_file, file, clock):
    """The calls are read from files here, so that their inputs count as this process's memory."""
    warm_up = pickle.loads(warm_up_file.read_bytes())
    can_stop = "time_limit" in inspect.signature(warm_up).parameters
    can_stop &= "n_jobs" not in warm_up.keywords  # Starting workers takes longer than the limit.
    warm_up(**({"time_limit": WARM_UP_SECONDS} if can_stop else {}))
    with file.open("rb") as stream:
        return fastest(pickle.load(stream), clock)
