"""A run's report: one HTML file that needs no other, and no network."""

from distimpute.evaluation.report.page import REPORT_FILE, Report

__all__ = ["REPORT_FILE", "Report"]
