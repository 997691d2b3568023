"""A policy at work in one process, over arms that have labels."""
