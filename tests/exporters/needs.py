import shutil

import pytest

from elevon.exporters.runners import find_compiler

needs_compiler = pytest.mark.skipif(not find_compiler(), reason="there is no C compiler")
needs_arm_compiler = pytest.mark.skipif(
    not shutil.which("arm-none-eabi-gcc"), reason="there is no arm-none-eabi-gcc (Debian's gcc-arm-none-eabi)"
)
TARGETS = ["numpy", "onnx", pytest.param("c", marks=needs_compiler)]
