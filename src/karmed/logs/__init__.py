"""Logs of past decisions: reading them, and what they say of arms and of other policies."""
