// Measures errors against the C library's long double functions.
//
// Usage: reference FUNCTION BITS. It reads triples of doubles (x, y, result), and for each writes one
// double: the result's error in units in the last place of a float of that many bits. A wrong NaN,
// infinity, zero or sign is an infinite error.
#define _GNU_SOURCE
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double must be more precise than double");

typedef long double real;

static real sin_pi(real x) {
  real rest = remainderl(x, 1);
  if (rest == 0) return copysignl(0, x);
  return fabsl(remainderl(x, 2)) > 0.5L ? -sinl(M_PIl * rest) : sinl(M_PIl * rest);
}

static real cos_pi(real x) {
  real rest = fabsl(remainderl(x, 2));
  return sinl(M_PIl * (0.5L - rest));
}

// On x86, glibc's powl takes -2^63 for an odd exponent, so the sign is decided here.
static real power(real x, real y) {
  if (x < 0 && isfinite(x) && y != truncl(y)) return NAN;
  real magnitude = powl(fabsl(x), y);
  return fabsl(fmodl(y, 2)) == 1 ? copysignl(magnitude, x) : magnitude;
}

static real pow_r(real x, real y) {
  if (x < 0 || isnan(x) || isnan(y)) return NAN;
  if ((y == 0 && (x == 0 || isinf(x))) || (x == 1 && isinf(y))) return NAN;
  return powl(fabsl(x), y);
}

static real root_n(real x, real n) {
  int odd = fmodl(n, 2) != 0;
  if (n == 0 || (x < 0 && !odd)) return NAN;
  real root = powl(fabsl(x), 1 / n);
  return odd ? copysignl(root, x) : root;
}

#define FUNCTIONS(X)                                                                               \
  X(acos, acosl(x)) X(acosh, acoshl(x)) X(acospi, acosl(x) / M_PIl) X(asin, asinl(x))              \
  X(asinh, asinhl(x)) X(asinpi, asinl(x) / M_PIl) X(atan, atanl(x)) X(atan2, atan2l(x, y))         \
  X(atan2pi, atan2l(x, y) / M_PIl) X(atanh, atanhl(x)) X(atanpi, atanl(x) / M_PIl)                 \
  X(cbrt, cbrtl(x)) X(ceil, ceill(x)) X(copysign, copysignl(x, y)) X(cos, cosl(x))                 \
  X(cosh, coshl(x)) X(cospi, cos_pi(x)) X(degrees, x * 180 / M_PIl) X(divide, x / y)               \
  X(erf, erfl(x)) X(erfc, erfcl(x)) X(exp, expl(x)) X(exp10, exp10l(x)) X(exp2, exp2l(x))          \
  X(expm1, expm1l(x)) X(fabs, fabsl(x)) X(fdim, fdiml(x, y)) X(floor, floorl(x))                   \
  X(fmod, fmodl(x, y)) X(hypot, hypotl(x, y)) X(ldexp, ldexpl(x, y)) X(lgamma, lgammal(x))         \
  X(log, logl(x)) X(log10, log10l(x)) X(log1p, log1pl(x)) X(log2, log2l(x)) X(logb, logbl(x))      \
  X(pow, power(x, y)) X(pown, power(x, y)) X(powr, pow_r(x, y)) X(radians, x / 180 * M_PIl)        \
  X(recip, 1 / x) X(remainder, remainderl(x, y)) X(rint, rintl(x)) X(rootn, root_n(x, y))          \
  X(round, roundl(x)) X(rsqrt, 1 / sqrtl(x)) X(sin, sinl(x)) X(sinh, sinhl(x)) X(sinpi, sin_pi(x)) \
  X(sqrt, sqrtl(x)) X(tan, tanl(x)) X(tanh, tanhl(x)) X(tanpi, sin_pi(x) / cos_pi(x))              \
  X(tgamma, tgammal(x)) X(trunc, truncl(x))

#define DEFINE(name, value) \
  static real reference_##name(real x, __attribute__((unused)) real y) { return value; }
FUNCTIONS(DEFINE)

#define ENTRY(name, value) {#name, reference_##name},
static const struct {
  const char *name;
  real (*function)(real, real);
} functions[] = {FUNCTIONS(ENTRY)};

static double error_in_ulps(real result, real exact, int single) {
  if (isnan(exact) || isnan(result)) return isnan(exact) && isnan(result) ? 0 : INFINITY;
  if (!signbit(exact) != !signbit(result)) return INFINITY;
  if (exact == 0 || isinf(exact)) return result == exact ? 0 : INFINITY;
  real overflow = ldexpl(1, single ? FLT_MAX_EXP : DBL_MAX_EXP);
  exact = fminl(fabsl(exact), overflow);
  result = fminl(fabsl(result), overflow);
  int exponent = ilogbl(fmaxl(exact, single ? FLT_MIN : DBL_MIN));
  return ldexpl(fabsl(result - exact), (single ? FLT_MANT_DIG : DBL_MANT_DIG) - 1 - exponent);
}

int main(int argc, char **argv) {
  for (size_t i = 0; argc == 3 && i < sizeof functions / sizeof *functions; i++) {
    if (strcmp(functions[i].name, argv[1]) != 0) continue;
    double record[3];
    while (fread(record, sizeof record, 1, stdin) == 1) {
      real exact = functions[i].function(record[0], record[1]);
      double error = error_in_ulps(record[2], exact, atoi(argv[2]) == 32);
      fwrite(&error, sizeof error, 1, stdout);
    }
    return 0;
  }
  fprintf(stderr, "usage: reference FUNCTION BITS\n");
  return 1;
}
