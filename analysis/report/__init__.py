"""The report: one page, and the tables and figures behind it."""
