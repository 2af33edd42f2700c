"""How long a backtest of 285 real series takes, in processor time for the whole process.

Run from the repository's root: python -m benchmarks.backtest [OTHER_TWOGATE]
Given another twogate, such as the last release, it also prints the ratio.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import real_data


def processor_s(folder, *command):
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def main(other=None):
    files = sorted(real_data("systems/jump2").glob("*.csv.gz"))
    tables = [pd.read_csv(f, index_col=0).add_prefix(f.name.split(".")[0] + "/") for f in files]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "whole.csv"
        pd.concat(tables, axis=1).to_csv(path)
        arguments = "backtest", path, "--from", "2021-01-22", "--format", "json"
        ours = processor_s(folder, sys.executable, "-m", "twogate", *arguments)
        print(f"27 days of 285 series: {ours:.1f} s")
        if other:
            theirs = processor_s(folder, other, *arguments)
            print(f"The other twogate: {theirs:.1f} s, so the ratio is {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
