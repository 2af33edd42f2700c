"""Make chart.png, a screenshot of the page for the demo's system: `python -m docs.chart`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from examples.demo import END, RUN
from examples.generate import store_healthcheck, write_store

# Only the incident, down to its first two charts.
CROPPED = """<style>section ~ section, footer, figure:nth-child(n + 3), .pair ~ * { display: none }
</style>"""
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --window-size=1000,1100 "
    "--force-device-scale-factor=1.5"
)


def twogate(home, *arguments):
    command = [sys.executable, RUN, *arguments, "--home", home]
    return subprocess.run(command, capture_output=True, text=True)


def screenshot(home):
    for name in ("healthchecks", "references"):
        (home / name).mkdir()
    write_store(home / "data", END)
    (home / "healthchecks" / "store.md").write_text(store_healthcheck(logs=True))
    twogate(home, "refresh", "--at", "2026-03-15T06:00Z").check_returncode()
    checked = twogate(home, "check", "--at", "2026-03-16T12:00Z", "--format", "html")
    if checked.returncode != 1:
        raise SystemExit(f"The check had no findings to draw. {checked.stderr}")
    (home / "page.html").write_text(checked.stdout + CROPPED)
    flags = [*BROWSER_FLAGS.split(), f"--user-data-dir={home / 'profile'}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    browser = shutil.which("chromium") or shutil.which("google-chrome") or "chromium"
    command = [browser, *flags, f"--screenshot={home / 'page.png'}", (home / "page.html").as_uri()]
    subprocess.run(command, check=True, capture_output=True)
    return Image.open(home / "page.png").convert("RGB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        image = screenshot(Path(folder))
    card = np.flatnonzero((np.asarray(image)[:, 50] == 255).all(axis=1))  # the white rows
    image = image.crop((8, card[0] - 16, image.width - 8, card[-1] + 16))
    small = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main()
