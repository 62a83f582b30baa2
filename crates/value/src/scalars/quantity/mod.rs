//! Resource quantities such as `100m`, `1.5Gi` and `2e3`.

#[cfg(test)]
mod tests;
mod text;

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Mul, Neg, Sub};

pub use text::canonical;

/// The significant digits that a quantity keeps. Two such numbers add up inside an `i128`.
const MAX_DIGITS: u32 = 37;

/// The family of suffixes in which a quantity is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// `12M`
    #[default]
    DecimalSi,
    /// `12Mi`
    BinarySi,
    /// `12e6`
    DecimalExponent,
}

/// Why a text is not a quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// The text is not a number followed by a suffix.
    #[error("a quantity must be a number with an optional suffix, such as 100m, 1.5Gi or 2e3")]
    Syntax,
    /// The suffix is not a known one.
    #[error(
        "a quantity's suffix must be one of n, u, m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi, Ei, or an exponent"
    )]
    Suffix,
    /// The number is more precise than can be kept.
    #[error("a quantity may have at most 37 significant digits")]
    TooPrecise,
}

/// An exact decimal amount that remembers its family of suffixes. Comparison ignores the family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    /// Never a multiple of ten, unless it is zero.
    mantissa: i128,
    exponent: i64,
    format: Format,
}

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self {
        mantissa: 0,
        exponent: 0,
        format: Format::DecimalSi,
    };

    /// A whole amount.
    pub fn new(value: i64, format: Format) -> Self {
        Self::scaled(value.into(), 0, format)
    }

    fn scaled(mut mantissa: i128, mut exponent: i64, format: Format) -> Self {
        if mantissa == 0 {
            return Self {
                mantissa,
                exponent: 0,
                format,
            };
        }
        while mantissa % 10 == 0 {
            mantissa /= 10;
            exponent += 1;
        }
        Self {
            mantissa,
            exponent,
            format,
        }
    }

    /// The family of suffixes.
    pub fn format(self) -> Format {
        self.format
    }

    /// The same amount in another family of suffixes.
    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// -1, 0 or 1.
    pub fn sign(self) -> i32 {
        self.mantissa.signum() as i32
    }

    /// Whether the amount is zero.
    pub fn is_zero(self) -> bool {
        self.mantissa == 0
    }

    /// Whether the amount has no fraction.
    pub fn is_integer(self) -> bool {
        self.exponent >= 0
    }

    /// The amount, if it is whole and fits.
    pub fn as_i64(self) -> Option<i64> {
        self.in_units(0)?.try_into().ok()
    }

    /// The nearest floating-point number.
    pub fn as_f64(self) -> f64 {
        let power = 10f64.powi(self.exponent.unsigned_abs().min(400) as i32);
        if self.exponent < 0 {
            self.mantissa as f64 / power
        } else {
            self.mantissa as f64 * power
        }
    }

    /// The amount, rounded away from zero and saturating.
    pub fn value(self) -> i64 {
        self.scaled_value(0)
    }

    /// The amount in thousandths, rounded away from zero and saturating.
    pub fn milli_value(self) -> i64 {
        self.scaled_value(-3)
    }

    /// The amount in units of 10^`scale`, rounded away from zero and saturating.
    pub fn scaled_value(self, scale: i32) -> i64 {
        let units = self.round_up(scale).in_units(scale.into());
        let limit = if self.mantissa < 0 {
            i64::MIN
        } else {
            i64::MAX
        };
        units
            .and_then(|units| units.try_into().ok())
            .unwrap_or(limit)
    }

    /// Rounds away from zero to a multiple of 10^`scale`.
    pub fn round_up(self, scale: i32) -> Self {
        self.round_to(scale.into())
    }

    fn round_to(self, scale: i64) -> Self {
        if self.exponent >= scale || self.is_zero() {
            return self;
        }
        // The mantissa does not end in zero, so something is always cut off.
        let kept = power_of_ten(scale - self.exponent).map_or(0, |power| self.mantissa / power);
        Self::scaled(kept + self.mantissa.signum(), scale, self.format)
    }

    /// The amount as an exact count of 10^`scale`.
    fn in_units(self, scale: i64) -> Option<i128> {
        if self.is_zero() {
            return Some(0);
        }
        self.mantissa
            .checked_mul(power_of_ten(self.exponent - scale)?)
    }

    /// The power of ten just above the leading digit.
    fn magnitude(self) -> i64 {
        self.exponent + i64::from(self.mantissa.unsigned_abs().checked_ilog10().unwrap_or(0)) + 1
    }
}

fn power_of_ten(exponent: i64) -> Option<i128> {
    10i128.checked_pow(exponent.try_into().ok()?)
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.exponent.min(other.exponent);
        self.sign().cmp(&other.sign()).then_with(|| {
            match (self.in_units(scale), other.in_units(scale)) {
                (Some(left), Some(right)) => left.cmp(&right),
                // The side that overflows is the one further from zero.
                (None, _) => self.mantissa.cmp(&0),
                (_, None) => 0.cmp(&other.mantissa),
            }
        })
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        (self.mantissa, self.exponent) == (other.mantissa, other.exponent)
    }
}

impl Eq for Quantity {}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            mantissa: -self.mantissa,
            ..self
        }
    }
}

/// The sum has the format of the left side, unless that is zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        if self.is_zero() {
            return other;
        }
        if other.is_zero() {
            return self;
        }
        let finest = self.magnitude().max(other.magnitude()) - i64::from(MAX_DIGITS);
        let scale = self.exponent.min(other.exponent).max(finest);
        let units = |side: Self| side.round_to(scale).in_units(scale).unwrap_or(0);
        Self::scaled(units(self) + units(other), scale, self.format)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        match self.mantissa.checked_mul(factor.into()) {
            Some(mantissa) => Self::scaled(mantissa, self.exponent, self.format),
            None => self.round_to(self.magnitude() - 18) * factor,
        }
    }
}
