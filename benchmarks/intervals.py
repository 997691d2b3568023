"""How often intervals cover on logs that bandits made, and their width beside the textbook's."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
import bandit_logs

LOGS = 1000


def main():
    print("\n| Rewards | Logged by | Interval | Covers | Textbook covers | Width over textbook's |")
    print("|---|---|---|--:|--:|--:|")
    for kind in bandit_logs.REWARDS:
        for policy in bandit_logs.loggers(kind):
            for what, rows in bandit_logs.intervals(policy, kind, LOGS).groupby("what"):
                width = rows.width.median() / rows.textbook_width.median()
                textbook = f"{rows.textbook_covers.mean():.1%} | {width:.2f}"
                case = f"{kind} | `{type(policy).__name__}` | {what}"
                print(f"| {case} | {rows.covers.mean():.1%} | {'|' if 'α' in what else textbook} |")
