"""Embedding tables, the candidate model, the ranker, the index and quality metrics: arrays in, arrays out."""
