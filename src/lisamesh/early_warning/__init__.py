"""Alerts before the merger, from data that arrive step by step."""
