import os
import subprocess
import sys

from augsweep.training.allocator import KEEP_MEMORY

SCORING = """
import numpy as np, psutil
from augsweep.training.devices import use_cpu
from augsweep.training.feed import Feed
from augsweep.training.models import construct, describe
from augsweep.training.scoring import score

spec, device = describe("small_cnn", 64), use_cpu()
model, feed = device.place(construct(spec, 2)), Feed(np.zeros((1, 64, 64, 3), np.uint8), spec, device)
for samples in (1500, 15000):
    score(model, feed, np.zeros((samples, 3), int))
    print(psutil.Process().memory_info().rss)
"""


def test_scoring_ten_times_the_samples_takes_no_more_memory():
    few, many = map(int, subprocess.check_output([sys.executable, "-c", SCORING], env=os.environ | KEEP_MEMORY).split())
    assert many - few < 50e6
