//! The integer functions.

use super::expr::{Bool, Expr, Int, low_bits};

/// How the bits of an integer are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signedness {
    Signed,
    Unsigned,
}

use Signedness::{Signed, Unsigned};

impl Signedness {
    pub(super) fn less<'a>(self, x: Int<'a>, y: Int<'a>) -> Bool<'a> {
        if self == Signed { x.lt(y) } else { x.below(y) }
    }

    pub(super) fn resize(self, x: Int<'_>, width: i64) -> Int<'_> {
        if self == Signed { x.sign_extend(width) } else { x.resize(width) }
    }

    /// The bits of the largest number of `width` bits.
    pub(super) fn largest(self, width: i64) -> i64 {
        low_bits(if self == Signed { width - 1 } else { width })
    }

    fn halve(self, x: Int<'_>) -> Int<'_> {
        if self == Signed { x.shift_right_signed(1) } else { x >> 1 }
    }
}

pub fn abs(x: Int<'_>) -> Int<'_> {
    x.replace_if(x.lt(0), -x)
}

pub fn abs_diff<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    sign.less(x, y).select(y - x, x - y)
}

pub fn min<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    sign.less(y, x).select(y, x)
}

pub fn max<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    sign.less(x, y).select(y, x)
}

/// The smallest signed number if `x` is negative, and otherwise the largest.
fn limit_with_sign_of(x: Int<'_>) -> Int<'_> {
    x.shift_right_signed(x.width() - 1) ^ Signed.largest(x.width())
}

pub fn add_sat<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    let sum = x + y;
    match sign {
        Signed => sum.replace_if(((sum ^ x) & (sum ^ y)).lt(0), limit_with_sign_of(x)),
        Unsigned => sum.replace_if(sum.below(x), -1),
    }
}

pub fn sub_sat<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    let difference = x - y;
    match sign {
        Signed => difference.replace_if(((x ^ y) & (difference ^ x)).lt(0), limit_with_sign_of(x)),
        Unsigned => difference.replace_if(x.below(y), 0),
    }
}

pub fn hadd<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    (x & y) + sign.halve(x ^ y)
}

pub fn rhadd<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    (x | y) - sign.halve(x ^ y)
}

pub fn mul_hi<'a>(x: Int<'a>, y: Int<'a>, sign: Signedness) -> Int<'a> {
    let high = x.mul_high(y);
    match sign {
        Signed => high - x.lt(0).select(y, 0) - y.lt(0).select(x, 0),
        Unsigned => high,
    }
}

pub fn mad_sat<'a>(x: Int<'a>, y: Int<'a>, z: Int<'a>, sign: Signedness) -> Int<'a> {
    let width = x.width();
    let low = x * y + z;
    let high = mul_hi(x, y, sign) + low.below(z).to_int(width);
    match sign {
        Signed => {
            let high = high + z.shift_right_signed(width - 1);
            low.replace_if(high.ne(low.shift_right_signed(width - 1)), limit_with_sign_of(high))
        }
        Unsigned => low.replace_if(high.ne(0), -1),
    }
}

pub fn trailing_zeros(x: Int<'_>) -> Int<'_> {
    (!x & (x - 1)).count_ones()
}

pub fn rotate<'a>(x: Int<'a>, count: Int<'a>) -> Int<'a> {
    (x << count) | (x >> -count)
}

pub fn upsample<'a>(high: Int<'a>, low: Int<'a>) -> Int<'a> {
    let width = high.width();
    (high.resize(2 * width) << width) | low.resize(2 * width)
}

pub fn bitselect<'a>(if_clear: Int<'a>, if_set: Int<'a>, mask: Int<'a>) -> Int<'a> {
    if_clear ^ ((if_clear ^ if_set) & mask)
}
