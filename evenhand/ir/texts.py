"""Reading a text file that has a stated limit on its size."""

import os

from evenhand.ir.errors import InputError
from evenhand.ir.files import expanded


def read_text(path: str | os.PathLike[str], most_bytes: int, errors: str = "strict") -> str:
    """UTF-8, with or without a byte-order mark. A pipe has no size, so the reading stops too."""
    name = os.fspath(path)
    try:
        with expanded(name).open("rb") as file:
            if os.fstat(file.fileno()).st_size <= most_bytes:
                content = file.read(most_bytes + 1)
                if len(content) <= most_bytes:
                    return (
                        content.decode("utf-8-sig", errors)
                        .replace("\r\n", "\n")
                        .replace("\r", "\n")
                    )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name[:200]!r}: {cause}.") from error
    raise InputError(f"{name} is over {most_bytes:,} bytes, the limit for such a file.")
