"""From a learner to the certifier of its ensemble."""

from sklearn.base import clone

from evenhand.ir.certification import Certification, Task
from evenhand.learners.bagflip import BagFlip
from evenhand.learners.partitions import PartitionEnsemble
from evenhand.readers.preprocessing.pipelines import unwrap
from evenhand.support.errors import InputError, first_line
from evenhand.verifiers.poisoning.partitioned import certify_partitions
from evenhand.verifiers.poisoning.smoothed import certify_bagflip


def certify_poisoning(task: Task) -> Certification:
    """Train the ensemble, count its votes, and give each test row its radius."""
    if task.vary or task.tolerance:
        raise InputError(
            "vary and tolerance do not apply to an ensemble. To let the test row change, use "
            "BagFlip with a bias such as 'backdoor(0.5%, changes=1)'."
        )
    ensemble = clone(unwrap(task.learner)[1])
    name = type(ensemble).__name__
    if type(ensemble) not in (BagFlip, PartitionEnsemble):
        raise InputError(
            f"{name} may decide otherwise than by the ensemble's vote. Pass the "
            "ensemble itself; a search can go inside it, as its estimator."
        )
    try:
        if isinstance(ensemble, BagFlip):
            return certify_bagflip(task, ensemble)
        return certify_partitions(task, ensemble)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} fails on these tables: {first_line(error)}") from error
