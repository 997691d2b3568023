"""The disk cache: it hits across processes, and never gives an old answer."""

import os

PROGRAM = """
import sys, rules
from karmed.compiler.kernels import Kernels
from karmed.compiler.spec import Spec

class Thing(Spec):
    x: float
    def answer(self):
        return rules.scaled(self.x)

print(Kernels(Thing(float(sys.argv[1]))).call("answer"))
"""


def test_hit_edit_miss(python, tmp_path):
    def run(x, program=PROGRAM):
        environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
        output = python("-B", "-c", program, x, env={**os.environ, **environment}).stdout
        return float(output.split()[-1]), "data loaded" in output

    (tmp_path / "rules.py").write_text("FACTOR = 2\ndef scaled(x): return FACTOR * x")
    assert run(1) == (2, False)
    assert run(5) == (10, True)
    (tmp_path / "rules.py").write_text("FACTOR = 3\ndef scaled(x): return FACTOR * x")
    assert run(5) == (15, False)
    (tmp_path / "rules.py").rename(tmp_path / "laws.py")
    assert run(5, PROGRAM.replace("sys, rules", "sys, laws as rules")) == (15, True)


def test_compiles_where_no_cache_can_be_written(python, tmp_path):
    (tmp_path / "rules.py").write_text("def scaled(x): return 2 * x")
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "/dev/null/x",
    }
    assert python("-c", PROGRAM, 2, env={**os.environ, **nowhere}).stdout == "4.0\n"
