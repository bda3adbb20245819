"""Time harmonium's public calls beside their fastest peers, in one table."""

import json
import os
import runpy
import statistics
import subprocess
import sys
import warnings

import commands  # noqa: F401 (it adds its rows)
import numpy as np
import peers
from cases import CASES, ENVIRONMENTS, images
from costs import COSTS
from runner import chosen, command_line, race
from works import SAME, SAMPLING, TRAINING, WORKS

ROWS = {
    f"{name}: {case}": (name, case)
    for case in [*CASES, *ENVIRONMENTS]
    for name, work in WORKS.items()
    if case in ("usual", *work.cases)
}


def measured(works, case, n_laps):
    """Yield each work's name, harmonium's seconds, and the fastest peer with its seconds."""
    for name in works:
        ours, others = WORKS[name].contenders(case)
        results, seconds = race({"harmonium": ours} | others, n_laps)
        for peer in others if WORKS[name].kind == SAME else ():
            np.testing.assert_allclose(results[peer], results["harmonium"], 1e-3, 1e-3, err_msg=f"{name}, {peer}")
        fastest = min(others, key=seconds.get)
        yield name, seconds["harmonium"], fastest, seconds[fastest]


def measured_elsewhere(case):
    """The libraries read their variables as they load, so these rows need a process of their own."""
    command, variables = [sys.executable, *sys.argv, "--inside", case], os.environ | ENVIRONMENTS[case]
    output = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout
    return map(json.loads, output.splitlines())


def milliseconds(seconds):
    return f"{1_000 * seconds:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f}"


def print_table(works_by_case, grey, n_laps):
    print("| Work | Case | harmonium, ms | Fastest peer, ms | Speed-up |\n|---|---|---|---|---|")
    ratios = []
    for case, works in works_by_case.items():
        found = measured(works, CASES[case](grey), n_laps) if case in CASES else measured_elsewhere(case)
        for name, ours, peer, theirs in found:
            print(f"| {name} | {case} | {milliseconds(ours)} | {peer} {milliseconds(theirs)} | {theirs / ours:.2f}x |")
            ratios.append((theirs / ours, WORKS[name].kind))
    print(f"\n{sum(ratio >= 1 for ratio, _ in ratios)} of {len(ratios)} rows are at least as fast as their peer.")
    if main := [ratio for ratio, kind in ratios if kind in (TRAINING, SAMPLING)]:
        print(f"Geometric mean of the {len(main)} training and sampling rows: {statistics.geometric_mean(main):.2f}x")


def main():
    parser = command_line(__doc__, "MNIST's IDX files in mnist/; else enlarged digits stand in", needs_data=False)
    parser.add_argument("--laps", type=int, default=3)
    parser.add_argument("--peers", help="a file whose functions replace those of the same names in peers.py")
    parser.add_argument("--inside", choices=ENVIRONMENTS, help="used by the script itself: print that case as JSON")
    arguments, names = chosen(parser, [*ROWS, *COSTS])
    if arguments.peers:
        others = runpy.run_path(arguments.peers)
        vars(peers).update({name: others[name] for name in others if name.startswith(("jax_", "torch_"))})
    warnings.simplefilter("ignore")  # Briefly trained models are worth warnings that say nothing of speed.

    grey, works_by_case = images(arguments.data), {}
    for name, case in (ROWS[name] for name in names if name in ROWS):
        works_by_case.setdefault(case, []).append(name)
    if arguments.inside:
        for row in measured(works_by_case[arguments.inside], CASES["usual"](grey), arguments.laps):
            print(json.dumps(row))
        return
    if works_by_case:
        print_table(works_by_case, grey, arguments.laps)
    if costs := [COSTS[name] for name in names if name in COSTS]:
        print("\n| Figure | Measured | Limit |\n|---|---|---|")
        for cost in costs:
            for cells in cost(grey):
                print("| {} | {} | {} |".format(*cells))


if __name__ == "__main__":
    main()
