"""Turns plain Python rules into machine code. Nothing outside this package imports Numba.

The unit of compilation is a `Spec` and one of its methods. The value is first copied into a
*mirror* (`mirror.py`), whose numbers are passed at run time, so a sweep compiles once.
`target.py` translates it and the rules that it reaches, for `cpu.py` or `gpu.py` to build.
Compiled code is found again by a fingerprint of all that it was made from (`snapshot.py`).
"""
