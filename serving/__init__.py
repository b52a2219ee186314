"""Candidate sources, ranking, rules and the HTTP API."""
