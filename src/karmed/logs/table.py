"""A result as plain columns, which a command can print without loading pandas."""

from typing import TYPE_CHECKING, Any, NamedTuple

from karmed.logs.log import label_column

if TYPE_CHECKING:
    import pandas as pd


class Table(NamedTuple):
    columns: dict[str, Any]
    """Lists or arrays, by name."""
    attrs: dict[str, Any]
    """`notes` has what else a reader should know."""

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        labels = {"arm": label_column(self.columns["arm"])} if "arm" in self.columns else {}
        frame = pd.DataFrame(self.columns | labels)
        frame.attrs.update(self.attrs)
        return frame
