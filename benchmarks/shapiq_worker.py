"""shapiq's approximators in a process of their own, because its newest need Python 3.12.

It reads a request, writes each batch of masks and reads its values, then writes the result with
the processor time that it took. Everything is pickled, over the standard streams.
"""

import os
import pickle
import sys
import time
import warnings
from functools import partial

from shapiq import approximator

APPROXIMATORS = {
    "KernelSHAP": partial(approximator.KernelSHAP, pairing_trick=True),
    "LeverageSHAP": approximator.LeverageSHAP,
    "OddSHAP": partial(approximator.OddSHAP, tree_params={"n_jobs": 1}),
    "RegressionMSR": partial(approximator.RegressionMSR, index="SV"),
}
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # so that what a library prints stays out of the replies
warnings.simplefilter("ignore")


def ask(message):
    pickle.dump(message, replies)
    replies.flush()
    return pickle.load(sys.stdin.buffer)


try:
    request = pickle.load(sys.stdin.buffer)
    while True:
        name, players, budget, seed = request
        start = time.process_time()
        found = APPROXIMATORS[name](players, random_state=seed).approximate(budget, ask)
        request = ask((found.get_n_order_values(1), time.process_time() - start))
except EOFError:
    pass
