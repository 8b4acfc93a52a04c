"""What the scripts and the tests share: the pinned programs and the sandbox cluster. Not part of the wheel."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
