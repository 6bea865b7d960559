"""The long run: python -m tests.threads.simulation [SCHEDULES] [FIRST SEED]"""

import sys
from collections import Counter

from tests.threads.simulation.world import play

count, first = [*map(int, sys.argv[1:]), *(100_000, 0)[len(sys.argv) - 1 :]]
seen, failures = Counter(), 0
for seed in range(first, first + count):
    world = play(seed)
    seen.update(result["status"] for result in world.oracle.results.values())
    seen.update(faults=world.faults, votes=sum(map(len, world.oracle.votes.values())))
    oracle = world.oracle
    seen.update(wake_ups=world.waker.sent, callbacks=len(oracle.callbacks))
    seen.update(later_reports=len(oracle.reported), under_grants=len(oracle.grant_of))
    seen.update(in_sub_agents=sum(map(bool, oracle.parents.values())))
    if world.oracle.broken:
        failures += 1
        print(f"seed {seed}: {sorted(set(world.oracle.broken))}", flush=True)
print(f"{count} schedules from seed {first}, {failures} broke a promise. {dict(seen)}")
sys.exit(bool(failures))
