"""The offline HTML reports. Each is one file, with no script and no link to anything outside."""

from fastimpute.report.fill_page import write_fill_report
from fastimpute.report.score_pages import write_comparison_report, write_study_report

__all__ = ["write_comparison_report", "write_fill_report", "write_study_report"]
