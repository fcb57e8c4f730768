"""The artifact bundle (EAR): built to the same bytes every time, verified and published."""
