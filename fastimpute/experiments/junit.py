"""The checks of a suite as JUnit XML, which most CI services show as tests."""

import re
from xml.etree import ElementTree

from fastimpute.experiments.gate import Check

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(checks: list[Check]) -> str:
    """A check that regressed is a failure, and one whose method raised is an error."""
    errors = sum(bool(check.now.failure) for check in checks)
    failures = sum(bool(check.faults) for check in checks) - errors
    counts = {"tests": str(len(checks)), "failures": str(failures), "errors": str(errors)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="fastimpute")
    for check in checks:
        key, now = check.key, check.now
        name = f"{key.pattern} / {100 * key.rate:g}% / {key.method}"
        seconds = f"{0 if now.failure else now.seconds:.6f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=key.case, name=name, time=seconds
        )
        if faults := "; ".join(check.faults):
            tag = "error" if now.failure else "failure"
            ElementTree.SubElement(case, tag, message=faults).text = faults
        scores = f"{check.metric} {now.error:.6g}, relative time {now.time:.3g}"
        ElementTree.SubElement(case, "system-out").text = scores
    ElementTree.indent(root)
    text = _NOT_XML.sub("?", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
