"""What rewards say of arms, when both the traffic and the rates may have moved.

All of it works on `Blocks`: each arm's sums over short stretches of a log or of a simulated run.
docs/comparing.md has the methods, and how well they hold.
"""
