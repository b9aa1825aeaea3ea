"""scikit-build-core's back end, with Zig's C++ compiler where the machine has none that works.

That package is over 400 MB once installed, so only such a build asks for it.
"""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

_PROBE = "#include <optional>\nint main() { return std::optional(0).value(); }\n"
# Zig would otherwise build for this processor alone. The kernels choose among theirs at run time.
_ZIG_FLAGS = "c++", "-mcpu=baseline", "-g0"


def _has_compiler() -> bool:
    given = os.environ.get("CXX")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cc").write_text(_PROBE)
        for compiler in [given] if given else ["c++", "g++", "clang++"]:
            command = f"{compiler} -std=c++17 probe.cc -o probe"
            if not subprocess.run(command, shell=True, cwd=folder, capture_output=True).returncode:
                return True
    return False


def _asking_for_zig(hook: Callable[..., list[str]]) -> Callable[..., list[str]]:
    def requires(config_settings: Any = None) -> list[str]:
        return [*hook(config_settings), *([] if _has_compiler() else ["ziglang~=0.17.0"])]

    return requires


def _using_zig(hook: Callable[..., str]) -> Callable[..., str]:
    def build_with_a_compiler(*arguments: Any, **options: Any) -> str:
        if not _has_compiler():
            os.environ["CXX"] = shlex.join([str(files("ziglang") / "zig"), *_ZIG_FLAGS])
        return hook(*arguments, **options)

    return build_with_a_compiler


get_requires_for_build_wheel = _asking_for_zig(build.get_requires_for_build_wheel)
get_requires_for_build_editable = _asking_for_zig(build.get_requires_for_build_editable)
build_wheel, build_editable = _using_zig(build.build_wheel), _using_zig(build.build_editable)
