"""How soon the exported rules would fire on the recordings of live software.

Run from the repository's root: python -m benchmarks.quick_rules
Each rule on single scrapes is evaluated every 15 s by a real Prometheus, and held for its `for`.
No bands are loaded, so only the rules on plain harm can fire.
"""

import sys
import tempfile
from pathlib import Path

import requests
import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import live, run
from twogate.base.times import iso

STEP_S = 15
START_UP_S = 187  # and half a step, so that no evaluation falls on a scrape


def firing_times(url, rule, start, end):
    asked = {"query": rule["expr"], "start": start, "end": end, "step": STEP_S}
    result = requests.post(f"{url}/api/v1/query_range", asked, timeout=60).json()["data"]["result"]
    for_s = float(rule["for"].rstrip("ms")) / (1000 if rule["for"].endswith("ms") else 1)
    waits = range(STEP_S, int(for_s) + STEP_S, STEP_S)
    for series in result:
        times = {at for at, _ in series["values"]}
        yield from (at for at in times if all(at - wait in times for wait in waits))


def main():
    print("| Recording | Exported rules fire after | Plain rule |\n|---|---|---|")
    for name, plain_s in live.PLAIN_RULE_S.items():
        truth = live.truth_of(name)
        before, span = truth["start"] - 300, (truth["begins"] + START_UP_S, truth["ends"])
        with live.serving(name) as url, tempfile.TemporaryDirectory() as home:
            live.set_up(url, home, before)
            text = run("export", "prometheus", "--home", home, "--at", iso(before), code=0).stdout
            groups = [g for g in yaml.safe_load(text)["groups"] if g["interval"] == f"{STEP_S}s"]
            rules = [rule for group in groups for rule in group["rules"] if "alert" in rule]
            times = [at for rule in rules for at in firing_times(url, rule, *span)]
        ours = f"{min(times) - truth['start']:.0f} s" if times else "never"
        print(f"| {name} | {ours} | {f'{plain_s} s' if plain_s else 'never'} |", flush=True)


if __name__ == "__main__":
    main()
