"""Turns plain Python rules into machine code.

The unit of compilation is a `Spec` and one of its methods. The value is first copied into a
*mirror* (`mirror.py`), whose numbers are passed at run time, so a sweep compiles once. `backend`
translates it and the rules that it reaches. Compiled code is found again by a fingerprint of all
that it was made from (`fingerprints.py`). Other packages call it through `kernels.py`.
"""
