"""The summary that opens every report: made once, for the page, the terminal and the JSON."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.ir.verdict import Verdict
from evenhand.support.redaction import joined

MEANINGS = {
    Verdict.CERTIFIED: "The rule is met",
    Verdict.REFUTED: "The rule is not met",
    Verdict.UNKNOWN: "Undecided, which is not a pass",
}
TABLE_KEYS = ("data", "encoding", "decimal", "sheet", "columns")
"""The keys that say how to read a table, which any further command on it needs too."""


@dataclass(frozen=True)
class NextStep:
    """What to do next, and the command that does it, if there is one."""

    text: str
    run: str = ""
    """The command's name."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """By audit key, what to set. None takes a key away."""
    keep: Sequence[str] | None = None
    """The keys that it takes over from the report's own command; by default all."""
    flags: Sequence[str] = ()
    """The keys that it switches on."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The keys whose values it takes over under another key."""
    command: str = ""
    """The whole line, once the report's own command is known."""

    def line(self, given: Mapping[str, Sequence[str]] | None = None) -> str:
        """`given` has the words of the report's own command, by key. Dots stand in for them."""
        if not self.run:
            return ""
        words = ["..."] if given is None else []
        for key, own in (given or {}).items():
            if key in self.renamed:
                words += [f"--{self.renamed[key]}", *own[1:]]
            elif key not in self.options and (self.keep is None or key in self.keep):
                words += own
        for key, value in self.options.items():
            if value is not None:
                words += [f"--{key}".replace("_", "-"), str(value)]
        words += [f"--{key}" for key in self.flags]
        return f"evenhand {self.run} {shlex.join(words)}"


@dataclass(frozen=True)
class Summary:
    """Each part is plain text, and may be `Redacted`. An empty one is not shown."""

    verdict: Verdict | None
    headline: str
    """The worst proven finding in one sentence, or else what was found."""
    finding: Sequence[str] = ()
    """The sentences that follow it."""
    rule: str = ""
    not_judged: Sequence[str] = ()
    certainty: Sequence[str] = ()
    next_step: NextStep | None = None
    measured: str = ""
    """The headline in a few words, for an audit's table of checks."""
    figures: Sequence[tuple[str, str]] = ()
    """Up to three numbers of the finding, each with a few words, which the page sets large."""
    worst: Mapping[str, Any] | None = None
    """The headline's figures, as JSON values."""
    people: float = 0
    """The gap in people. It ranks an audit's checks."""
    is_partial: bool = False
    """Whether some people that the rule is about were left out of the verdict."""

    @property
    def text(self) -> str:
        """What was found, whom it leaves out and how sure it is, as one paragraph."""
        return joined(self.headline, *self.finding, *self.not_judged, *self.certainty)

    @property
    def facts(self) -> dict[str, str]:
        """What stands beside the finding, by heading."""
        facts = {
            "The rule": self.rule,
            "How sure": joined(*self.certainty),
            "Not judged": joined(*self.not_judged),
        }
        return {heading: text for heading, text in facts.items() if text}

    def to_dict(self) -> dict[str, Any]:
        step = self.next_step
        return {
            "headline": self.headline,
            "finding": joined(*self.finding) or None,
            "rule": self.rule or None,
            "worst": self.worst and dict(self.worst),
            "not_judged": list(self.not_judged),
            "certainty": joined(*self.certainty) or None,
            "next_step": step
            and {"text": step.text, "command": step.command or step.line() or None},
        }
