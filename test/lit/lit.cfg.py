"""Configuration for lit, which defines `config` and `lit_config`. Run it as `check-lit`."""
# ruff: noqa: F821

import os
from pathlib import Path

import lit.formats

build = Path(lit_config.params["build"])

config.name = "gpuc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "test/lit")
config.substitutions.append(("%examples", str(Path(__file__).parents[2] / "docs/examples")))
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), lit_config.params["llvm_tools"], os.environ["PATH"]]
)
