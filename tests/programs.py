"""Program texts for tests, and a sampler that shares nothing with Evenhand: Python runs them."""

import math
import random
import textwrap

import numpy as np


def program(population, decision):
    bodies = (textwrap.indent(textwrap.dedent(b).strip(), "    ") for b in (population, decision))
    return "def popModel():\n{}\ndef F():\n{}\n".format(*bodies)


def sampled_counts(text, people, seed):
    """For the sensitive group and for the others: how many are favored, and how many there are."""
    generator, person = random.Random(seed), {}

    def step(pieces):
        low, high, _ = generator.choices(pieces, [piece[2] for piece in pieces])[0]
        return generator.uniform(low, high)

    scope = {
        "gaussian": lambda mean, variance: generator.gauss(mean, math.sqrt(variance)),
        "step": step,
        "sensitiveAttribute": lambda truth: person.update(sensitive=truth),
        "fairnessTarget": lambda truth: person.update(favored=truth),
        "qualified": lambda truth: truth or person.update(dropped=True),
        "assume": lambda truth: truth or person.update(dropped=True),
    }
    exec(text.replace("def F():\n", ""), scope)
    counts = np.zeros((2, 2), dtype=int)
    for _ in range(people):
        person.clear()
        scope["popModel"]()
        if "dropped" not in person:
            counts[int(not person["sensitive"])] += (person["favored"], 1)
    return counts


def random_program(seed):
    """Branching draws, clamps, ReLU units and compound tests, over two to four variables."""
    pick = random.Random(seed)
    names = list("abcd"[: pick.randint(2, 4)])

    def number():
        return round(pick.uniform(-1.5, 1.5), 2) or 1

    def draw():
        if pick.random() < 0.6:
            return f"gaussian({number()}, {abs(number())})"
        starts = {mass: number() for mass in (0.2, 0.3, 0.5)}
        return f"step({[(s, round(s + abs(number()), 2), mass) for mass, s in starts.items()]})"

    def value():
        chosen = pick.sample(names, pick.randint(1, len(names)))
        return " + ".join(f"{name} {pick.choice('**/')} {number()}" for name in chosen)

    def test(depth=0):
        if depth < 2 and pick.random() < 0.25:
            joined = f"({test(depth + 1)} {pick.choice(['and', 'or'])} {test(depth + 1)})"
            return pick.choice(["", "not "]) + joined
        return f"{value()} {pick.choice(['<', '<=', '>', '>='])} {pick.choice([0, number()])}"

    def change():
        name, other = pick.sample(names, 2)
        return pick.choice(
            [
                f"if {test()}:\n    {name} = {draw()}",
                f"if {name} < {other}:\n    {name} = {other}",
                f"{name} = {value()}\nif {name} < 0:\n    {name} = 0",
                f"if {test()}:\n    {name} -= 1\nelif {test()}:\n    {name} = -{other}",
            ]
        )

    population = [*(f"{name} = {draw()}" for name in names), change()]
    population.append(f"sensitiveAttribute({test(1)})")
    if pick.random() < 0.4:
        population.append(f"{pick.choice(['qualified', 'assume'])}({test(2)})")
    decision = [*(change() for _ in range(pick.randint(0, 2))), f"fairnessTarget({test()})"]
    return program("\n".join(population), "\n".join(decision))
