"""Looks things up on the web: papers at arXiv and Semantic Scholar, and public pages."""
