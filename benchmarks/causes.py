"""How often `explain --since` names the true cause of 67 faults that others injected and published.

Every case is run through the command, with one configuration. Give set names to run only those.
"""

import json
import sys
from collections import Counter, defaultdict

from click.testing import CliRunner

from benchmarks.labelled import FOLDER as SERIES
from twogate.base.times import iso, parse_time
from twogate.cli.group import twogate

FOLDER = SERIES.parent / "causes"
VARIANTS = {
    "as given": {},
    "with spans and logs": {"evidence": True},
    "without calls": {"calls": False},
    "without a symptom": {"symptom": False},
    "four samples early": {"early": 4},
}


def cases():
    if not FOLDER.exists():
        sys.exit(f"{FOLDER} is missing. Set TWOGATE_DATA to the folder that holds causes/.")
    return json.loads((FOLDER / "evidence.json").read_text(encoding="utf-8"))


def explained(case, calls=True, symptom=True, early=0, evidence=False):
    since = parse_time(case["start"]) - early * case["step_s"]
    arguments = [str(FOLDER / case["file"]), "--since", iso(since), "--at", case["end"]]
    arguments += [case["symptom"]] if symptom and case["symptom"] else []
    arguments += ["--calls", str(FOLDER / case["calls"])] if calls else []
    for kind in ("spans", "logs") if evidence else ():
        arguments += [word for path in case[kind] for word in (f"--{kind}", str(FOLDER / path))]
    result = CliRunner().invoke(twogate, ["explain", *arguments, "--format", "json"])
    if result.exit_code:
        sys.exit(f"{case['file']}: {result.output or result.exception!r}")
    return json.loads(result.stdout)


def tally(chosen, **variant):
    """For each application, how many cases it has and how many met each test."""
    counts = defaultdict(Counter)
    for case in chosen:
        answer = explained(case, **variant)
        named = [suspect["component"] for suspect in answer["suspects"]]
        first, likely = named[:1] == [case["component"]], answer["confidence"] == "likely"
        counts[case["set"].partition("-")[0]].update(
            cases=1,
            first=int(first),
            top_three=int(case["component"] in named[:3]),
            likely=int(likely),
            likely_and_right=int(likely and first),
        )
    return counts


def main(sets):
    chosen = [case for case in cases() if not sets or case["set"].startswith(tuple(sets))]
    for name, variant in VARIANTS.items():
        counts = tally(chosen, **variant)
        total = sum(counts.values(), Counter())
        cells = (
            f"{app} {n['first']}, {n['top_three']} of {n['cases']}" for app, n in counts.items()
        )
        likely = f"likely in {total['likely']}, and right in {total['likely_and_right']}"
        print(f"{name}: first, and in the top three: {'; '.join(cells)}; {likely}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
