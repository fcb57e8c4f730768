"""The dashboard and the report: one page, whose data is either asked for or built in."""
