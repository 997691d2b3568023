"""`karmed experiment ...`."""

from typing import Any

import typer

from karmed.cli import experiments, lifecycle, rewards

app = typer.Typer(help="Run a durable experiment.", no_args_is_help=True, rich_markup_mode=None)

NUMBERS_MAY_BE_NEGATIVE = {"ignore_unknown_options": True}
COMMANDS: dict[Any, tuple[str, ...]] = {
    experiments: ("create", "decide", "status", "export", "backup", "restore"),
    rewards: ("reward", "add_reward", "rewards"),
    lifecycle: (
        *("add_arm", "remove_arm", "pause", "resume", "pin", "unpin", "set_policy", "set_window"),
        *("finish", "erase_unit", "purge", "delete"),
    ),
}

app.command("list")(experiments.list_experiments)
for module, names in COMMANDS.items():
    for name in names:
        settings = NUMBERS_MAY_BE_NEGATIVE if module is rewards else None
        app.command(context_settings=settings)(getattr(module, name))
