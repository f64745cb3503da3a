"""A report as JUnit XML, which CI systems show as test results."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evenhand.ir.verdict import Verdict
from evenhand.reports.audit import checks_of
from evenhand.reports.report import Report
from evenhand.support.files import write_text
from evenhand.support.redaction import shown

# XML 1.0 cannot hold these, even as character references.
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(report: Report, path: str | Path, *, witnesses: bool = False) -> None:
    """One test case for each check. "Unknown" is a failure, since CI counts a skip as a pass."""
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name=report.title)
    for check in checks_of(report):
        case = SubElement(suite, "testcase", classname=f"evenhand.{report.kind}", name=check.name)
        if check.report is None:
            result = SubElement(case, "error", message=shown(check.error or "", witnesses))
        elif check.verdict in (None, Verdict.CERTIFIED):
            result = SubElement(case, "system-out")
        else:
            result = SubElement(case, "failure", type=str(check.verdict), message=check.finding)
        result.text = check.to_text(witnesses=witnesses)
    for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
        for element in (suites, suite):
            element.set(count, str(len(suite.findall(f".//{tag}"))))
    indent(suites)
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(suites, "unicode"))
    write_text(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n')
