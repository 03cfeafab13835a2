"""A pytest plugin that runs every case REPEATS times, in shuffled order."""

import os
import random


def pytest_generate_tests(metafunc):
    metafunc.fixturenames.append("repetition")
    metafunc.parametrize("repetition", range(int(os.environ["REPEATS"])))


def pytest_collection_modifyitems(items):
    random.Random(1).shuffle(items)
