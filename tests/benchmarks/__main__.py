"""Usage: python -m benchmarks [NAME...]"""

import os
import sys

from benchmarks import busy, reading, replacing, stock, top, upgrading, waiting
from lab import Lab
from support.cli import BIN

ALL = [
    reading.start_up,
    reading.verify,
    reading.diff,
    reading.bundles,
    reading.must_gather,
    top.top,
    reading.unrelated_pods,
    busy.busy_cluster,
    waiting.add,
    waiting.fatal,
    waiting.hundred,
    stock.stock_out,
    stock.long_wait,
    replacing.replace_lag,
    replacing.replace_plan,
    replacing.replace_pool,
    replacing.scale_down,
    upgrading.idle_to_write,
    upgrading.upgrade_plans,
]

by_name = {one.__name__: one for one in ALL}
if unknown := set(sys.argv[1:]) - by_name.keys():
    sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(by_name)}")
with Lab() as lab:
    env = os.environ | lab.env | {"PATH": f"{BIN}{os.pathsep}{lab.env['PATH']}", "PYTHONDONTWRITEBYTECODE": ""}
    slow = env | {"KUBECONFIG": str(lab.slow_kubeconfig(rtt=0.05))}
    for name in sys.argv[1:] or by_name:
        by_name[name](lab, env, slow)
