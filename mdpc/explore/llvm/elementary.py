"""The logarithm and the exponential in LLVM, with proved errors, which a C library's do not have.

Below, u = EPSILON / 2 is the relative error of one rounding.
"""

import math
import struct
from collections.abc import Sequence

from mdpc.explore.llvm.builder import FLOAT, WORD, LlvmBuilder, Value, real

# `log(x)` is off by at most LOG_ROUNDINGS * EPSILON, relatively, and `exp(x)` by
# (EXP_ROUNDINGS + |x|) * EPSILON.
LOG_ROUNDINGS, EXP_ROUNDINGS = 6, 4
LARGEST_EXP_ARGUMENT = 600

_LOG_2 = 0.6931471805599453
_FRACTION_BITS = 52
_ROOT_OF_HALF: int = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]
# Adding this rounds a small float to an integer, which is then in the sum's lowest bits.
_ROUNDER = 1.5 * 2**52


def log(b: LlvmBuilder, x: Value) -> Value:
    """For a positive normal float x = m 2^e, with m between √½ and √2.

    log m = 2s (1 + s²/3 + s⁴/5 + …) for s = (m - 1) / (m + 1), which is off by 2u. As s² < 0.03,
    ten terms leave out under u/4, and summing them loses under 2u, so log m is off by under 5.5u.
    It is no larger than the result, and e log 2, off by 2u, is at most twice as large. With the
    last addition that makes 10.5u.
    """
    bits = b.convert("bitcast", x, WORD)
    e = b.operate("ashr", b.operate("sub", bits, _ROOT_OF_HALF), _FRACTION_BITS)
    m = b.convert("bitcast", b.operate("sub", bits, b.operate("shl", e, _FRACTION_BITS)), FLOAT)
    s = b.operate("fdiv", b.operate("fsub", m, real(1)), b.operate("fadd", m, real(1)))
    series = _polynomial(b, b.operate("fmul", s, s), [2 / (2 * k + 1) for k in range(10)], 1)
    whole = b.operate("fmul", b.convert("sitofp", e, FLOAT), real(_LOG_2))
    return b.operate("fadd", whole, b.operate("fmul", s, series))


def exp(b: LlvmBuilder, x: Value) -> Value:
    """For |x| up to LARGEST_EXP_ARGUMENT, as 2^k exp(r) with r = x - k log 2 and |r| < 0.35.

    r is off by under (2|x| + 1.1)u. Taylor's series to degree 13 leaves out under u/10. Its terms
    from r² on are under 0.07 and lose under 1.3u, and the three other operations lose 2.3u, from
    a sum over 0.7. That is under 5.5u relatively, and the scaling is exact.
    """
    shifted = b.operate("fadd", b.operate("fmul", x, real(1 / _LOG_2)), real(_ROUNDER))
    k = b.operate("fsub", shifted, real(_ROUNDER))
    r = b.operate("fsub", x, b.operate("fmul", k, real(_LOG_2)))
    series = _polynomial(b, r, [1 / math.factorial(n) for n in range(14)], 2)
    scale = b.operate("shl", b.convert("bitcast", shifted, WORD), _FRACTION_BITS)
    return b.convert("bitcast", b.operate("add", b.convert("bitcast", series, WORD), scale), FLOAT)


def _polynomial(b: LlvmBuilder, x: Value, coefficients: Sequence[float], leading: int) -> Value:
    """The `leading` terms by Horner's rule, which is accurate, and the small ones by Estrin's
    scheme, whose operations overlap. There no term meets more than 18 roundings."""
    terms, power = list(map(real, coefficients[leading:])), x
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        sums = [b.operate("fadd", low, b.operate("fmul", high, power)) for low, high in pairs]
        terms, power = sums + terms[2 * len(sums) :], b.operate("fmul", power, power)
    total = terms[0]
    for coefficient in reversed(coefficients[:leading]):
        total = b.operate("fadd", b.operate("fmul", total, x), real(coefficient))
    return total
