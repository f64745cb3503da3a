"""Whether a small proof's claim is true, by listing every input. It never looks at the steps."""

from fractions import Fraction
from itertools import permutations, product

# The real scores may lie anywhere between these, and a claim must be true in either case.
SIDES = ("low", "high")
COMPARED = {
    "min_ratio": ["selection_rate"],
    "max_difference": ["selection_rate"],
    "max_odds_difference": ["true_positive_rate", "false_positive_rate"],
    "max_predictive_difference": ["positive_predictive_value"],
}


def within(runs, at):
    return any(start <= at < stop for start, stop in runs)


def decides(model, point, side):
    def total(score):
        found = sum(own[point[name]][side == "high"] for name, own in score["weights"].items())
        for tree in score["trees"]:
            node = tree[0]
            while "column" in node:
                node = tree[node["yes" if within(node["in"], point[node["column"]]) else "no"]]
            found += node[side]
        return found

    return all(total(each) >= each["at_least"] for each in model["scores"]) != model["inverted"]


def worlds_of(network):
    worlds = [({}, Fraction(1))]
    for variable in network:
        table = {tuple(context): row for context, row in variable["table"]}
        worlds = [
            (world | {variable["name"]: at}, chance * Fraction(n, sum(n for _, n in row)))
            for world, chance in worlds
            for row in [table[tuple(world[parent] for parent in variable["parents"])]]
            for at, n in row
        ]
    return worlds


def true_rates(proof, side):
    """Each group's rates, and the rate of the reference groups."""
    model, population = proof["model"]["models"][0], proof["population"]
    networks = list(map(worlds_of, population["networks"]))
    rates, pooled = [], [0, 0]
    for group, claimed in zip(population["groups"], proof["claim"]["groups"], strict=True):
        favored, total = {}, {}
        for kind, parts in group["people"].items():
            people = [
                (world, chance * Fraction(str(part["weight"])))
                for part in parts
                for world, chance in networks[part["network"]]
                if all(within(runs, world[name]) for name, runs in part["given"].items())
            ]
            favored[kind] = sum(mass for world, mass in people if decides(model, world, side))
            total[kind] = sum(mass for _, mass in people)
        if claimed["role"] == "reference":
            pooled = [pooled[0] + favored["selection_rate"], pooled[1] + total["selection_rate"]]
        if len(total) == 3:
            right, wrong = favored["true_positive_rate"], favored["false_positive_rate"]
            favored["positive_predictive_value"] = right
            total["positive_predictive_value"] = right + wrong
        rates.append({k: favored[k] / total[k] if total[k] else None for k in total})
    return rates, pooled[0] / pooled[1] if pooled[1] else None


def encloses(ends, rate):
    if ends is None:
        return True
    return rate is not None and Fraction(str(ends[0])) <= rate <= Fraction(str(ends[1]))


def rates_are_as_claimed(proof, side):
    claim, (rates, base) = proof["claim"], true_rates(proof, side)
    kept = []
    for option, limit in claim["limits"].items():
        for kind in COMPARED[option]:
            roles = [(g["role"], own[kind]) for g, own in zip(claim["groups"], rates, strict=True)]
            pairs = permutations([rate for role, rate in roles if role != "left out"], 2)
            if option == "min_ratio" and base is not None:
                pairs = [(rate, base) for role, rate in roles if role == "compared"]
            limit = Fraction(str(limit))
            kept += [
                None if None in (a, b) else a >= limit * b if "min" in option else b - a <= limit
                for a, b in pairs
            ]
    verdict = {"certified": all(kept), "refuted": False in kept, "unknown": True}
    return (
        verdict[claim["population_verdict"]]
        and encloses(claim["reference"], base)
        and all(
            encloses((group if kind == "selection_rate" else group[kind])["verified"], rate)
            for group, own in zip(claim["groups"], rates, strict=True)
            for kind, rate in own.items()
        )
    )


def values_of(column):
    """Each value with its position. Ranges must be of whole numbers."""
    return [
        (value, at)
        for at, cell in enumerate(column["values"])
        for value in (range(cell[0], cell[1] + 1) if column["range"] and cell else [cell])
    ]


def may_move(move, start, end):
    if start == end or move == "any":
        return True
    if move is None or None in (start, end):
        return False
    return (start < end) == (move == "up") if move in ("up", "down") else abs(start - end) <= move


def has_forbidden_inputs(proof, side):
    models = proof["model"]["models"]
    values = {name: values_of(own) for name, own in proof["model"]["columns"].items()}
    truth = {
        row: [
            decides(m, dict(zip(values, (at for _, at in row), strict=True)), side) for m in models
        ]
        for row in product(*values.values())
    }
    for case, row in product(proof["claim"]["forbidden"], truth):
        reached = (
            [end for end in own if may_move(case["moves"].get(name), start, end[0])]
            for (name, own), (start, _) in zip(values.items(), row, strict=True)
        )
        for pair in product([row], product(*reached)):
            if all(truth[pair[c["input"]]][c["model"]] == c["is"] for c in case["conditions"]):
                return True
    return False


def is_true(proof):
    if proof["population"] is not None:
        return all(rates_are_as_claimed(proof, side) for side in SIDES)
    is_refuted = proof["claim"]["verdict"] == "refuted"
    return all(has_forbidden_inputs(proof, side) == is_refuted for side in SIDES)
