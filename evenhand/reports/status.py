"""Where a group stands. Beside a name, a verdict's own word would read as a judgement on it."""

from evenhand.ir.verdict import Verdict

_WORDS = {
    Verdict.REFUTED: "falls short",
    Verdict.UNKNOWN: "undecided",
    Verdict.CERTIFIED: "meets",
    None: "not judged",
}


class GroupStatus(str):
    """A cell or a chart's label, such as "undecided: too few rows"."""

    verdict: Verdict | None
    word: str
    cause: str

    def __new__(cls, verdict: Verdict | None, cause: str = "") -> "GroupStatus":
        word = _WORDS[verdict]
        status = super().__new__(cls, f"{word}: {cause}" if cause else word)
        status.verdict, status.word, status.cause = verdict, word, cause
        return status

    @property
    def rank(self) -> int:
        """The worst comes first."""
        return list(_WORDS).index(self.verdict)
