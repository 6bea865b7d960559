"""This folder's properties with fresh seeds: `python -m tests.protocols.fuzz SECONDS`."""

import logging
import sys
import time

from hypothesis import HealthCheck, settings


def main(seconds):
    settings.register_profile(
        "fresh", derandomize=False, database=None, deadline=None, suppress_health_check=HealthCheck
    )
    settings.load_profile("fresh")
    logging.disable(logging.INFO)
    from tests.protocols import test_replay, test_replay_trees, test_requests

    found = {**vars(test_replay), **vars(test_replay_trees), **vars(test_requests)}.values()
    properties = [each for each in found if hasattr(each, "is_hypothesis_test")]
    end, rounds = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        for check in properties:
            check()
        rounds += 1
    print(f"{rounds} rounds of {len(properties)} properties passed")


if __name__ == "__main__":
    main(float(sys.argv[1]))
