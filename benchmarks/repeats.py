"""What it costs in F1, on the labelled series, to tell a serious outage again when it returns.

Run from the repository's root: python -m benchmarks.repeats
"""

from unittest import mock

from benchmarks.detection import replay_all, row
from twogate.followup import repeats

RULES = {
    "Only if it is worse": lambda *_: False,
    "If it is serious or worse (the default)": repeats.is_serious,
    "Always": lambda *_: True,
}


def main():
    print("| A return is told | nab | msft | Macro F1 | Recall | Precision | False a week |")
    print("|---|---|---|---|---|---|---|")
    for title, is_serious in RULES.items():
        with mock.patch.object(repeats, "is_serious", is_serious):
            print(row(title, replay_all()), flush=True)


if __name__ == "__main__":
    main()
