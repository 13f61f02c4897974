#!/usr/bin/env python3
"""Derives the constants and polynomials of the compiler's built-in function library.

It needs mpmath, and prints Rust:

    scripts/math_constants.py | rustfmt > crates/compiler/src/library/constants.rs

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to minimax.
The weight turns the polynomial's error into the relative error of the function that uses it.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from mpmath import mp

mp.prec = 256
NODES = 64


@dataclass
class Polynomial:
    name: str
    doc: str
    target: Callable
    weight: Callable
    interval: tuple
    single_terms: int
    double_terms: int


def scaled_erfc(t):
    a = 4 / (1 - t) - 2
    return mp.erfc(a) * mp.exp(a * a) * (a + 2)


def scaled_gamma(t):
    a = 4 / (1 - t) - 2
    return mp.exp(mp.loggamma(a + 1) - (a + 0.5) * (mp.log(a + 2) - 1))


def lgamma_without_zeros(t):
    return mp.loggamma(t + 1.5) / (t * t - 0.25)


def relative(name, doc, target, interval, single_terms, double_terms):
    """A polynomial that stands for the whole of `target`."""
    return Polynomial(
        name, doc, target, lambda x: 1 / target(x), interval, single_terms, double_terms
    )


def odd(name, function, limit, single_terms, double_terms):
    """The polynomial of an odd function whose series starts with x."""
    return Polynomial(
        name,
        f"`{name.lower()}(x) = x + x³ P(x²)` for `|x| ≤ {float(limit):.4}`.",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2),
        single_terms,
        double_terms,
    )


def atanh_tail(z):
    s = mp.sqrt(z)
    return (mp.atanh(s) - s - s**3 / 3) / s**5


POLYNOMIALS = [
    Polynomial(
        "EXP",
        "`exp(r) = 1 + r + r² P(r)` for `|r| ≤ ln(2) / 2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.3467, 0.3467),
        5,
        11,
    ),
    Polynomial(
        "LOG",
        "`log(1 + f) = f + f² P(f)` for `√½ ≤ 1 + f ≤ √2`.",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
        9,
        20,
    ),
    Polynomial(
        "ATANH",
        "`atanh(s) = s + s³ / 3 + s⁵ P(s²)` for `|s| ≤ 3 - 2√2`.",
        atanh_tail,
        lambda z: z**2,
        (0, (3 - mp.sqrt(8)) ** 2),
        3,
        7,
    ),
    odd("SIN", mp.sin, mp.pi / 4, 4, 7),
    Polynomial(
        "COS",
        "`cos(x) = 1 + x² P(x²)` for `|x| ≤ π / 4`.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        (0, (mp.pi / 4) ** 2),
        4,
        7,
    ),
    odd("ASIN", mp.asin, mp.mpf(0.5), 5, 12),
    odd("ATAN", mp.atan, mp.mpf(1), 8, 20),
    relative(
        "ERF",
        "`erf(x) = x P(x²)` for `|x| ≤ 1`.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z),
        (0, 1),
        7,
        12,
    ),
    relative(
        "ERFC",
        "`erfc(a) = exp(-a²) P(t) / (a + 2)`, where `t = (a - 2) / (a + 2)`, for `0 ≤ a ≤ 28`.",
        scaled_erfc,
        (-1, mp.mpf(26) / 30),
        11,
        25,
    ),
    relative(
        "GAMMA",
        "`Γ(a + 1) = ((a + 2) / e)^(a + ½) P(t)`, where `t = (a - 2) / (a + 2)`, for `a ≥ 0`.",
        scaled_gamma,
        (-1, 1),
        10,
        23,
    ),
    relative(
        "LGAMMA",
        "`lgamma(x) = (x - 1) (x - 2) P(x - 1.5)` for `0.75 ≤ x ≤ 2.25`.",
        lgamma_without_zeros,
        (-0.75, 0.75),
        12,
        27,
    ),
    relative(
        "INVERSE_CBRT",
        "A first estimate of `1 / cbrt(x)` for `1 ≤ x ≤ 8`.",
        lambda x: 1 / mp.cbrt(x),
        (1, 8),
        4,
        4,
    ),
]

CONSTANTS = [
    ("LN_2", "ln(2)", mp.log(2)),
    ("LN_10", "ln(10)", mp.log(10)),
    ("LOG2_E", "1 / ln(2)", 1 / mp.log(2)),
    ("LOG2_10", "ln(10) / ln(2)", mp.log(10, 2)),
    ("LOG10_E", "1 / ln(10)", 1 / mp.log(10)),
    ("LOG10_2", "ln(2) / ln(10)", mp.log(2, 10)),
    ("PI", "π", +mp.pi),
    ("THIRD", "1 / 3", mp.mpf(1) / 3),
]


def fit(polynomial, terms):
    """Returns the coefficients, lowest degree first, and the largest weighted error at a node."""
    low, high = map(mp.mpf, polynomial.interval)
    middle, radius = (low + high) / 2, (high - low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    rows = mp.matrix(NODES, terms)
    values = mp.matrix(NODES, 1)
    for i, x in enumerate(nodes):
        weight = polynomial.weight(x)
        values[i] = weight * polynomial.target(x)
        for degree in range(terms):
            rows[i, degree] = weight * x**degree
    coefficients = mp.lu_solve(rows, values)
    return list(coefficients), mp.norm(rows * coefficients - values, mp.inf)


def to_single(value):
    return struct.unpack("f", struct.pack("f", float(value)))[0]


def single_literal(value):
    """The shortest decimal that reads back as the float nearest to `value`."""
    rounded = to_single(value)
    decimals = (float(f"{rounded:.{digits}e}") for digits in range(9))
    return repr(next(decimal for decimal in decimals if to_single(decimal) == rounded))


def print_table(name, doc, single, double):
    print(f"\n/// {doc}")
    print(f"pub const {name}: Table = Table {{")
    print(f"    single: &[{', '.join(single_literal(value) for value in single)}],")
    print(f"    double: &[{', '.join(repr(float(value)) for value in double)}],")
    print("};")


def main():
    print("//! Generated by scripts/math_constants.py. Do not edit.")
    print("#![allow(clippy::approx_constant)]\n")
    print("/// Numbers for each precision: the coefficients of a polynomial, lowest degree first,")
    print("/// or a constant as its nearest float followed by the remainder.")
    print("pub struct Table { pub single: &'static [f32], pub double: &'static [f64] }")
    for name, doc, value in CONSTANTS:
        print_table(name, doc, [value, value - to_single(value)], [value, value - float(value)])
    for polynomial in POLYNOMIALS:
        single, single_error = fit(polynomial, polynomial.single_terms)
        double, double_error = fit(polynomial, polynomial.double_terms)
        errors = f"{float(single_error):.1e} and {float(double_error):.1e}"
        doc = f"{polynomial.doc}\n/// The relative errors of the fits are {errors}."
        print_table(polynomial.name, doc, single, double)
    with mp.workprec(1400):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 19 * 64)))
        quarter_pi = int(mp.floor(mp.ldexp(mp.pi, 62)))
    words = [f"{(bits >> (64 * i)) % 2**64:#018x}" for i in reversed(range(19))]
    print("\n/// The bits of 2 / π after the binary point, most significant first.")
    print(f"pub const TWO_OVER_PI_BITS: [u64; 19] = [{', '.join(words)}];")
    print("\n/// The first 64 bits of π / 4 after the binary point.")
    print(f"pub const QUARTER_PI_BITS: u64 = {quarter_pi:#018x};")


if __name__ == "__main__":
    main()
