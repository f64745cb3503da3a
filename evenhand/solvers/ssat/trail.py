"""The trail and the search's other state, as flat arrays that run interpreted or compiled.

Variable v has the literals 2v (true) and 2v + 1 (false). Variable 0 is always true.
"""

from typing import Any, NamedTuple

Array = Any
"""A numpy array when compiled. When interpreted, a memoryview of one, or an array of fractions."""
Number = Any
"""A float or a Fraction."""

TRUE_LITERAL, FALSE_LITERAL = 0, 1
UNSET, TRUE, FALSE = 0, 1, 2

# A variable's kind. DEFINED is an innermost existential that the variables outside it determine.
EXISTS, DEFINED, FOR_ALL, RANDOM = range(4)

# The counters, which all components share.
WORK, HITS, RESTARTS, TRAIL_END, PROPAGATED, STORE_END, LEARNED_START, LEARNED = range(8)
MOST_LEARNED, STAMP, ENTRIES, KEYS_END, BUCKETS, DEPTH, SAVED_END, NEWEST = range(8, 16)
ROUND, COUNTERS = range(16, 18)

# A component: its ranges of `Components.variables` and `Components.clauses`, and whether it was
# left unsplit, with the scores of the component that it came from.
VARIABLES_START, VARIABLES_END, CLAUSES_START, CLAUSES_END, UNSPLIT, COMPONENT_FIELDS = range(6)

# The first two probabilities of a frame or of a cache entry.
LOW, HIGH = range(2)

# The constants of the arithmetic. Below TINY a float could lose digits. A value counts as tied
# with NEARLY_ONE times itself. Bounds that are NARROW in ratio, or NEGLIGIBLE in width, are final.
ONE, TINY, NEARLY_ONE, NARROW, NEGLIGIBLE = range(5)


class CNF(NamedTuple):
    """The formula. It never changes."""

    literals: Array
    clause_starts: Array
    occurrences: Array
    """The clauses of each literal."""
    occurrence_starts: Array
    resolvents: Array
    """For an occurrence of a true literal, bit i says that it resolves with the i-th occurrence of
    the opposite literal to more than a tautology. The last bit stands for all later ones."""
    kinds: Array
    blocks: Array
    priorities: Array
    weights: Array
    """What the value is multiplied by when a literal is forced."""
    constants: Array
    outer: int
    """The variables up to this one make up the assignment that is reported."""
    innermost: int
    """The variables from this one on are existential, and not in that assignment."""
    is_qbf: bool
    """Whether the search only tries to prove a value of 1, of a formula without chance."""


class CDCL(NamedTuple):
    store: Array
    watches: Array
    """For each literal the first watcher: twice its place in the store, plus which watch it is."""
    values: Array
    levels: Array
    reasons: Array
    trail: Array
    level_starts: Array
    phases: Array
    model: Array
    """For each variable a literal. Together they satisfy every component not yet opened."""
    activities: Array
    """The last one is the size of the next bump."""
    seen: Array
    learned: Array
    heap: Array
    counters: Array


class Components(NamedTuple):
    variables: Array
    clauses: Array
    ranges: Array
    alive: Array
    """A clause is open if it bears the latest stamp."""
    shortened: Array
    scores: Array
    roots: Array
    places: Array
    queue: Array
    queued: Array
    spare: Array
    chosen: Array
    """For each outer variable, its literal in the best assignment of the component last solved."""


class Cache(NamedTuple):
    buckets: Array
    entries: Array
    bounds: Array
    keys: Array
    codes: Array
    """A random number for each variable and then each clause."""
    marks: Array


class Stack(NamedTuple):
    frames: Array
    numbers: Array
    saved: Array
    """The best assignments of first branches, while the second ones are searched."""
