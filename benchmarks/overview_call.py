"""The fresh process of benchmarks/overview.py: times the pickled calls that it is given."""

import json
import pickle
import sys
import time
from pathlib import Path

import evenhand as eh

MOST_REPEATS = 5
REPEAT_FOR_SECONDS = 0.6


def audit_to_html(path, page):
    report = eh.audit(path)
    report.to_html(page)
    return report


def outcome(result):
    """What was decided, so that a quick "unknown" does not pass for speed."""
    if hasattr(result, "shape"):
        return None
    fields = result.to_dict()
    if "findings" in fields:
        return f"{len(fields['findings'])} findings"
    if "probability" in fields:
        return "unknown" if fields["probability"] is None else "solved"
    if isinstance(fields.get("unknown"), float):
        return f"{1 - fields['unknown']:.0%} decided"
    bounds = [group["verified"] for group in fields.get("groups") or () if group.get("verified")]
    width = f", width {max(high - low for low, high in bounds):.2g}" if bounds else ""
    return f"{fields['verdict']}{width}"


def fastest(work, clock):
    times = []
    while len(times) < MOST_REPEATS and sum(times) < REPEAT_FOR_SECONDS:
        result, start = None, clock()  # The last result must not add to the peak.
        result = work()
        times.append(clock() - start)
    return min(times), outcome(result)


def main(mode, *paths):
    """All calls but the last only warm up. A peer's call gives its own time."""
    *warm_ups, work = (pickle.loads(Path(path).read_bytes()) for path in paths)
    for warm_up in warm_ups:
        warm_up()
    clocks = {"wall": time.perf_counter, "cpu": time.process_time}
    print(json.dumps(work() if mode == "peer" else fastest(work, clocks[mode])))


if __name__ == "__main__":
    main(*sys.argv[1:])
