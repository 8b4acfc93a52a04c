"""A change as text for people, with secrets masked."""

from kappwrap.manifest.masking import Masker, masked, masked_pair
from kappwrap.manifest.objects import Object, is_secret
from kappwrap.manifest.writer import yaml_lines

_MOST_LINES = 500
_LONGEST_LINE = 2000


def diff_text(before: Object | None, after: Object, masker: Masker) -> str:
    if before is None:
        lines = [f"+{line}" for line in yaml_lines(masked(after, masker))]
    else:
        import difflib

        old, new = masked_pair(before, after, masker)
        if is_secret(after):
            data = masked_pair(before.get("data") or {}, after.get("data") or {}, masker, everything=True)
            old, new = old | {"data": data[0]}, new | {"data": data[1]}
        lines = list(difflib.unified_diff(yaml_lines(_sorted(old)), yaml_lines(_sorted(new)), lineterm=""))[2:]
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines[:_MOST_LINES]]
    return "\n".join([*shown, *([f"@@ {len(lines) - _MOST_LINES} more lines @@"] if len(lines) > _MOST_LINES else [])])


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [*map(_sorted, value)] if isinstance(value, list) else value
