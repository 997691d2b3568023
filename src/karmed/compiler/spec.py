"""The base of policies, problems and schedules: immutable values that print as calls."""

import dataclasses
from collections.abc import Callable
from typing import Any, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
@dataclasses.dataclass(frozen=True, repr=False)
class Spec:
    """Parameters as data. Every subclass is a frozen dataclass; its methods can be compiled."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(frozen=True, repr=False)(cls)

    def __repr__(self) -> str:
        """The call that makes this value. Defaults are left out, but for a leading number."""
        arguments = []
        fields = [field for field in dataclasses.fields(self) if field.init]
        for position, field in enumerate(sorted(fields, key=lambda field: bool(field.kw_only))):
            value = getattr(self, field.name)
            leads = position == 0 and not field.kw_only and value is not None
            if leads or spell(value) != spell(field.default):
                arguments.append(f"{field.name}={spell(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _check(self, name: str, check: Callable[..., object], *limits: Any) -> None:
        """Replace a field by its checked form. For use in `__post_init__`."""
        object.__setattr__(self, name, check(name, getattr(self, name), *limits))


def spell(value: object) -> str:
    """Write a parameter as a person would type it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple):
        return f"[{', '.join(map(spell, value))}]"
    if getattr(value, "ndim", 0):
        return f"<array of {'×'.join(map(str, value.shape))}>"  # type: ignore[attr-defined]
    return getattr(value, "__name__", None) or repr(value)
