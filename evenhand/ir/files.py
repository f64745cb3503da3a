"""Writing a file so that a failure never destroys its earlier contents."""

import os
from pathlib import Path

from evenhand.ir.errors import InputError


def write_text(path: str | Path, text: str) -> None:
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        if target.exists() and not target.is_file():  # A device or a pipe cannot be replaced.
            target.write_text(text, encoding="utf-8")
            return
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
