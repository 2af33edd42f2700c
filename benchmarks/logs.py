"""The time and memory that `explain --logs` takes on a gigabyte, beside `grep -c` in the same run.

Run from the repository's root: python -m benchmarks.logs [CASE]...

Each case writes a 1 GB log in the temporary folder. Times are processor times. Linux only.
"""

import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from twogate.base.times import DAY, HOUR, MINUTE, iso, parse_time

END = parse_time("2026-03-16T12:00:00Z")
SINCE = END - 10 * MINUTE
SIZE, CHUNKS = 10**9, 20_000
ERROR = "ERROR psycopg_pool.PoolTimeout: couldn't get a connection after 2.00 sec"
FORMS = {
    "text": "{time} {text}\n",
    "docker": '{{"log":"{text}\\n","stream":"stdout","time":"{time}"}}\n',
}
# The form of its lines, the time that they cover, and whether it is packed.
CASES = {
    "day": ("text", DAY, False),
    "hour": ("text", HOUR, False),  # every line is needed, so this is the hard case
    "hour-docker": ("docker", HOUR, False),
    "hour-gzip": ("text", HOUR, True),
}


def write_log(path, form, length_s, is_packed):
    """Returns how many errors it holds: one in about 5,000 lines, from `SINCE` on."""
    chance, errors = random.Random(1), 0

    def request():
        route, user = chance.choice(["cart", "items", "orders", "search"]), chance.getrandbits(64)
        took = chance.randrange(400)
        return f"INFO access GET /{route}/{chance.randrange(10**5)} 200 {took} ms user={user:x}"

    stand_in = "T" * len(iso(END))
    lines = [FORMS[form].format(time=stand_in, text=request()).encode() for _ in range(50_000)]
    count = SIZE // CHUNKS * len(lines) // sum(map(len, lines))
    with gzip.open(path, "wb", 1) if is_packed else path.open("wb") as file:
        for chunk in range(CHUNKS):
            time, first = (
                END - length_s * (1 - chunk / CHUNKS),
                chance.randrange(len(lines) - count),
            )
            data = b"".join(lines[first : first + count])
            file.write(data.replace(stand_in.encode(), iso(time).encode()))
            if time > SINCE + 1 and chunk % 10 == 0:
                file.write(FORMS[form].format(time=iso(time), text=ERROR).encode())
                errors += 1
    return errors


def measured(*command):
    """Returns a command's output, its processor time in seconds and its peak memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main(names):
    missed = False
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            log, metrics = Path(folder, "orders.log"), Path(folder, "shop.csv")
            errors = write_log(log, *CASES[name])
            rows = "".join(f"{iso(END - back * MINUTE)},20\n" for back in range(120, -1, -1))
            metrics.write_text(f"timestamp,orders/latency_ms\n{rows}")
            asked = metrics, "--since", iso(SINCE), "--at", iso(END), "--logs", log
            run = sys.executable, "scripts/run.py", "explain", *asked, "--format", "json"
            output, seconds, megabytes = measured(*run)
            grep_s = measured("zgrep" if CASES[name][2] else "grep", "-c", "PoolTimeout", log)[1]
        found = json.loads(output)["suspects"][0]["mechanism"][0]
        counted = found["now"] * (END - SINCE) / MINUTE if "PoolTimeout" in found["text"] else 0
        print(
            f"{name}: {seconds:.1f} s and {megabytes:.0f} MB, {seconds / grep_s:.1f} times "
            f"grep's {grep_s:.1f} s; counted {counted:.0f} of {errors} errors",
            flush=True,
        )
        missed |= seconds > 10 or megabytes > 300 or not counted
    sys.exit(missed)


if __name__ == "__main__":
    main(sys.argv[1:])
