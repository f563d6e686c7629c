"""`python -m tests.machine [SCENARIO...]` prints the number of states, or the trace to a broken invariant."""

import argparse
import gc
import sys
import time
from dataclasses import replace

from tests.machine import source
from tests.machine.safeguards import SAFEGUARDS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scenarios", nargs="*", help="with none, all; and every statement must then be reached")
parser.add_argument("--without", choices=SAFEGUARDS, metavar="SAFEGUARD")
parser.add_argument("--more-faults", type=int, default=0)
options = parser.parse_args()
if options.without:
    source.remove(SAFEGUARDS[options.without])
unreached = set() if options.scenarios or options.without else source.count_statements()

from tests.machine.explore import explore  # noqa: E402
from tests.machine.invariants import Broken  # noqa: E402
from tests.machine.scenarios import SCENARIOS  # noqa: E402

gc.freeze()
gc.set_threshold(50_000)  # nearly every state is kept, so frequent collections find nothing
failures = []
for name in options.scenarios or SCENARIOS:
    scenario, began = SCENARIOS[name], time.process_time()
    try:
        states = explore(replace(scenario, most=scenario.most + options.more_faults))
        print(f"{name}: {states:,} states in {time.process_time() - began:.1f} s", flush=True)
    except Broken as error:
        failures.append(f"{name}: {error}")
if unreached:
    failures.append(f"never reached: {', '.join(sorted(unreached))}")
sys.exit("\n".join(failures) or 0)
