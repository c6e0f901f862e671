"""Shards: equal runs of one input's rows, summarized by separate jobs, of which a fit needs each exactly once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bigpca._util.text import listed


class Shard(NamedTuple):
    number: int
    """Counts from 0."""
    total: int
    input_id: str
    input_name: str

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


def joined(ours: Sequence[Shard], theirs: Sequence[Shard]) -> tuple[Shard, ...]:
    """The shards of two summaries together, or an error if any rows would count twice."""
    shards = tuple(sorted([*ours, *theirs]))
    totals = {shard.input_id: shard.total for shard in ours}
    for shard in theirs:
        if totals.get(shard.input_id, shard.total) != shard.total:
            raise ValueError(
                f"Shard {shard} of {shard.input_name} overlaps others, for which the same input was cut into "
                f"{totals[shard.input_id]}. Use the shards of one job only."
            )
    for shard, times in Counter(shards).items():
        if times > 1:
            raise ValueError(f"Shard {shard} of {shard.input_name} is repeated, so its rows would count twice.")
    return shards


def check_complete(shards: Sequence[Shard]) -> None:
    inputs: defaultdict[str, list[Shard]] = defaultdict(list)
    for shard in shards:
        inputs[shard.input_id].append(shard)
    faults = []
    for found in inputs.values():
        first, numbers = found[0], {shard.number for shard in found}
        if absent := [f"{number}/{first.total}" for number in range(first.total) if number not in numbers]:
            noun, verb = ("Shard", "is") if len(absent) == 1 else ("Shards", "are")
            faults.append(f"{noun} {listed(absent)} of {first.input_name} {verb} missing.")
    if len(faults) > 1:
        raise ValueError(f"{' '.join(faults)} These summaries come from inputs that differ, or one that changed.")
    if faults:
        raise ValueError(f"{faults[0]} Summarize what is missing, and fit all the shards together.")
