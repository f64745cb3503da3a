"""Time a peer on `.fr` programs. benchmarks/programs.py runs this under the peer's own Python.

Arguments: the peer's name and its checkout. Each line of input is a JSON pair of a path and a
limit in seconds; each line of output is the seconds taken and the answer, or null if over the
limit. Imports are never timed. The peers execute a program's text, so give them only trusted ones.
"""

import ast
import contextlib
import io
import json
import multiprocessing
import re
import sys
import time
from pathlib import Path

EPSILON = 0.15


def fairsquare(checkout):
    """With the options of its published runs."""
    sys.path.insert(0, str(checkout / "src"))
    import fairProve

    def run(path):
        sys.argv = ["", "-f", str(path), "-mi", "-mf", "-z", "-e", str(EPSILON)]
        with contextlib.redirect_stdout(io.StringIO()) as output:
            fairProve.main()
        return "holds: FAIR" in output.getvalue()

    return run


def verifair(checkout):
    """With the parameters of its published runs. It takes a program as one Python function."""
    sys.path.insert(0, str(checkout / "python"))
    import numpy as np
    from verifair.benchmarks.fairsquare import helper
    from verifair.verify.verify import verify

    def run(path):
        text = re.sub(r"(?m)^(def F\(\):| +return .*)$", "", path.read_text())
        text = re.sub(r"(sensitiveAttribute\(.*)\)", r"\1, flag)", text)
        text = text.replace("popModel()", "sample(flag)").replace("fairnessTarget", "return int")
        scope = dict(vars(helper))
        exec(text, scope)
        np.random.seed(0)  # noqa: NPY002 (the peer draws from the global generator)
        groups = [
            helper.MultiSampler(helper.RejectionSampler(scope["sample"], flag))
            for flag in (True, False)
        ]
        return bool(verify(*groups, EPSILON, 0.0, 0.5e-10, 1, 10_000_000, False, None)[0])

    return run


def sppl(_):
    """The two rates. Each step is a choice among its pieces, which is the quickest form for it."""
    from sppl.compilers.ast_to_spe import Id, IfElse, Sample, Sequence
    from sppl.distributions import atomic, choice, norm

    def run(path):
        pieces, marked = {}, {}

        def event(test):
            name, bound = test.left.id, ast.literal_eval(test.comparators[0])
            is_below = isinstance(test.ops[0], (ast.Lt, ast.LtE))
            if name in pieces:
                return Id(name) << {str(low) for low in pieces[name] if (low < bound) == is_below}
            return Id(name) < bound if is_below else Id(name) > bound

        def law(name, value):
            if not isinstance(value, ast.Call):
                return atomic(loc=ast.literal_eval(value))
            arguments = [ast.literal_eval(argument) for argument in value.args]
            if value.func.id == "gaussian":
                return norm(loc=arguments[0], scale=arguments[1] ** 0.5)
            pieces[name] = [low for low, _, _ in arguments[0]]
            return choice({str(low): mass for low, _, mass in arguments[0]})

        def block(nodes):
            commands = []
            for node in nodes:
                if isinstance(node, ast.Assign):
                    name = node.targets[0].id
                    commands.append(Sample(Id(name), law(name, node.value)))
                elif isinstance(node, ast.If):
                    arms, rest = [], [node]
                    while len(rest) == 1 and isinstance(rest[0], ast.If):
                        arms += [event(rest[0].test), block(rest[0].body)]
                        rest = rest[0].orelse
                    commands.append(IfElse(*arms, True, block(rest)))
                elif isinstance(node, ast.Expr):
                    marked[node.value.func.id] = event(node.value.args[0])
            return Sequence(*commands)

        functions = ast.parse(path.read_text()).body
        model = block([node for function in functions for node in function.body]).interpret()
        groups = [marked["sensitiveAttribute"], ~marked["sensitiveAttribute"]]
        if "qualified" in marked:
            groups = [group & marked["qualified"] for group in groups]
        return [model.prob(g & marked["fairnessTarget"]) / model.prob(g) for g in groups]

    return run


def answer(run, path, repeats, sender):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run(path)
        times.append(time.perf_counter() - start)
    sender.send([min(times), result])


def main():
    name, checkout = sys.argv[1:]
    run = {"fairsquare": fairsquare, "verifair": verifair, "sppl": sppl}[name](Path(checkout))
    repeats = 3 if name == "sppl" else 1
    print("ready", flush=True)
    for line in sys.stdin:
        path, limit = json.loads(line)
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=answer, args=(run, Path(path), repeats, sender)
        )
        child.start()
        # A peer that crashes then closes the pipe, which is an error and not a time.
        sender.close()
        print(json.dumps(receiver.recv() if receiver.poll(limit * repeats) else None), flush=True)
        child.kill()
        child.join()


if __name__ == "__main__":
    main()
