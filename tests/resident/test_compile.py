import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys, triton
from triton.backends.compiler import GPUTarget
from featurecache.resident.kernels import fill, pad, pick, plan, relabel

TYPES = dict.fromkeys("labels directory places targets origins out rows table indices".split(), "i32")
TYPES |= {"uses": "u8", "needs": "u8", "urgency": "u8", "scores": "i16", "quantiles": "i16"}
for module in (fill, pad, pick, plan, relabel):
    for name, kernel in vars(module).items():
        if name.endswith("_kernel"):
            sizes = {"ROWS": 16, "PICKS": 64, "BLOCK": 1024, "BASE": 2**30}
            sizes |= {"PIECE": 4, "LINE": 8, "WIDTH": 25, "STRIDE": 25, "SPAN": 32}
            flags = [p.name for p in kernel.params if p.is_constexpr]
            for on in {True, all(flag in sizes for flag in flags)}:
                constants = {flag: sizes.get(flag, on) for flag in flags}
                pointers = {n: "*" + TYPES.get(n[:-4], "i64") for n in kernel.arg_names if n.endswith("_ptr")}
                types = dict.fromkeys(kernel.arg_names, "i32") | pointers | dict.fromkeys(flags, "constexpr")
                source = triton.compiler.ASTSource(kernel, types, constants)
                cubin = triton.compile(source, target=GPUTarget("cuda", int(sys.argv[1]), 32)).asm["cubin"]
                print(name, cubin[1:4].decode())
"""


@pytest.mark.parametrize("arch", ["80", "90", "100"])
def test_every_kernel_compiles(arch):
    pytest.importorskip("triton")
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    words = subprocess.check_output([sys.executable, "-c", PROGRAM, arch], env=env, text=True).split()
    assert len(set(words[::2])) == 14 and set(words[1::2]) == {"ELF"}
