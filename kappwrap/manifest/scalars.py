"""The type of an unquoted YAML scalar, as Kubernetes reads it: `on` is true, `0644` is 420, a date is text."""

import math
import re

Scalar = str | int | float | bool | None

_SPELLINGS = ((True, "y yes on true"), (False, "n no off false"), (None, "null ~"))
_WORDS: dict[str, bool | None] = {"": None} | {
    spelled: meaning
    for meaning, words in _SPELLINGS
    for word in words.split()
    for spelled in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-f]+|0o[0-7]+|0b[01]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+\.?[0-9]*)(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_LOOSE_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_LONGEST_NUMBER = 400


def typed(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    if text[0] == "." and _LOOSE_UNDERSCORE.search(text):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        value = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= value < 2**64:
            return value
    if _DECIMAL.fullmatch(digits) and math.isfinite(float(digits)):
        return number(digits)
    return text


def number(text: str) -> int | float:
    """Kubernetes goes through JSON, where 1.0 is 1."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
