"""Policies inside a program of your own, one decision at a time."""
