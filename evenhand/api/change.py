"""What changed between two verifications?"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenhand.api.calls import verb
from evenhand.api.requests.groups import ChangeRequest
from evenhand.reports.change import ChangeReport
from evenhand.reports.report import FORMAT_VERSION, Report
from evenhand.support.errors import InputError, first_line
from evenhand.support.files import expanded


@verb(ChangeRequest)
def before_after(request: ChangeRequest) -> ChangeReport:
    old, new = _fields(request.before), _fields(request.after)
    goods = [own if isinstance(own := each["favorable"], list) else [own] for each in (old, new)]
    if any(value not in other for own, other in (goods, goods[::-1]) for value in own):
        raise InputError(f"The reports favor {old['favorable']!r} and {new['favorable']!r}.")
    report = ChangeReport(old, new)
    try:
        report.document()
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"A report is damaged: {first_line(error)}.") from error
    return report


def _fields(saved: object) -> Mapping[str, Any]:
    fields: Any = saved.to_dict() if isinstance(saved, Report) else saved
    name = str(saved) if isinstance(saved, str | Path) else f"This {type(saved).__name__}"
    if isinstance(saved, str | Path):
        try:
            fields = json.loads(expanded(saved).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the report {saved}: {first_line(error)}") from error
    if (
        not isinstance(fields, Mapping)
        or fields.get("report") != "verify"
        or "favorable" not in fields
    ):
        raise InputError(f"{name} is not a report of verify.")
    if fields.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{name} is in a format that this version does not know. Upgrade Evenhand."
        )
    return fields
