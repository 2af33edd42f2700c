#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "click>=8.2",
#     "cronsim>=2.6",
#     "filelock>=3.13",
#     "genai-prices>=0.4.2",
#     "holidays>=0.40",
#     "markdown-it-py>=3.0",
#     "msgspec>=0.19",
#     "numpy>=2.0",
#     "pyarrow>=16",
#     "python-dateutil>=2.8.2",
#     "PyYAML>=6.0",
#     "requests>=2.32",
#     "scipy>=1.15",
#     "tomli-w>=1.0",
#     "tzdata; sys_platform == 'win32'",
#     "urllib3>=2.2",
# ]
# ///
"""Relearn the baselines. Takes the arguments of `twogate refresh`; see --help."""

from twogate.cli import main

if __name__ == "__main__":
    main("refresh")
