#!/usr/bin/env python3
"""Runs lit, GoogleTest and pytest on what is built, all of them even if one fails."""

import os
import sys
import time

from project import BUILD, CORES, succeeds

SUITES: dict[str, list[object]] = {
    "lit": ["cmake", "--build", BUILD, "--target", "check-lit"],
    "GoogleTest": [
        *("ctest", "--test-dir", BUILD, "--parallel", CORES),
        *("--output-on-failure", "--no-tests=error"),
    ],
    "pytest": ["python", "-m", "pytest", "--quiet", "-n", CORES, "--dist=worksteal"],
}


def main() -> None:
    # pytest's workers already fill the cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    summary = []
    all_passed = True
    for name, command in SUITES.items():
        print(f"== {name}")
        start = time.monotonic()
        passed = succeeds(*command)
        summary.append(
            f"{name} {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s"
        )
        all_passed &= passed
    print("==", ", ".join(summary))
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
