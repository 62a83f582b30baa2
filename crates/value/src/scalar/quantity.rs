//! Resource quantities such as `100m`, `1.5Gi` and `2e3`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Mul, Neg, Sub};
use std::str::FromStr;

/// The significant digits that a quantity keeps. Two such numbers add up inside an `i128`.
const MAX_DIGITS: u32 = 37;
const NANO: i64 = -9;
/// The suffixes from 10^-9 to 10^18, a factor of 1000 apart.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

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

    /// An amount given in thousandths.
    pub fn from_milli(value: i64, format: Format) -> Self {
        Self::scaled(value.into(), -3, format)
    }

    /// Reads a quantity. Anything finer than a billionth is rounded away from zero, and amounts
    /// with a binary suffix are capped at 2^63-1.
    pub fn parse(text: &str) -> Result<Self, QuantityError> {
        Parts::split(text)?.amount()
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

    fn binary_form(self) -> Option<(i128, &'static str)> {
        let mut count = self
            .in_units(0)
            .filter(|count| count.unsigned_abs() >= 1024)?;
        let mut suffix = "";
        for larger in &BINARY_SUFFIXES[1..] {
            if count % 1024 != 0 {
                break;
            }
            count /= 1024;
            suffix = larger;
        }
        Some((count, suffix))
    }
}

fn power_of_ten(exponent: i64) -> Option<i128> {
    10i128.checked_pow(exponent.try_into().ok()?)
}

/// The text that the API returns for a quantity that was sent as `text`.
///
/// Kubernetes keeps some spellings that are not the shortest, such as `1.500`, and so does this.
pub fn canonical(text: &str) -> Result<Cow<'_, str>, QuantityError> {
    let parts = Parts::split(text)?;
    if text == "0" || parts.keeps_spelling() {
        return Ok(Cow::Borrowed(text));
    }
    Ok(Cow::Owned(parts.amount()?.to_string()))
}

/// A quantity's text, taken apart.
struct Parts<'a> {
    negative: bool,
    /// Without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    format: Format,
    /// Of two for a binary suffix, otherwise of ten.
    power: i64,
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Result<Self, QuantityError> {
        fn digits(text: &str) -> (&str, &str) {
            text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
        }
        if text.is_empty() {
            return Err(QuantityError::Syntax);
        }
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let (format, power) = if let Some(at) = DECIMAL_SUFFIXES.iter().position(|s| *s == suffix) {
            (Format::DecimalSi, at as i64 * 3 + NANO)
        } else if let Some(at) = BINARY_SUFFIXES.iter().position(|s| *s == suffix) {
            (Format::BinarySi, at as i64 * 10)
        } else if let Some(Ok(power)) = suffix.strip_prefix(['e', 'E']).map(str::parse::<i32>) {
            (Format::DecimalExponent, power.into())
        } else if suffix.bytes().all(|byte| byte.is_ascii_alphabetic()) && !whole.is_empty() {
            return Err(QuantityError::Suffix);
        } else {
            return Err(QuantityError::Syntax);
        };
        let whole = whole.trim_start_matches('0');
        Ok(Self {
            negative: text.starts_with('-'),
            whole,
            fraction,
            format,
            power,
        })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole
            .bytes()
            .chain(self.fraction.bytes())
            .map(|digit| digit - b'0')
    }

    fn keeps_spelling(&self) -> bool {
        if self.format == Format::BinarySi {
            return self.fraction.is_empty()
                && self.whole.len() as i64 + self.power * 3 / 10 <= 14
                && self.whole.parse::<u64>().is_ok_and(|count| count % 8 != 0);
        }
        let scale = self.power - self.fraction.len() as i64;
        !self.whole.is_empty()
            && self.whole.len() + self.fraction.len() <= 18
            && scale >= NANO
            && scale % 3 == 0
            && self.digits().rev().take(3).any(|digit| digit != 0)
    }

    /// The size of a plain binary amount such as `128Mi`, which needs no long multiplication.
    fn whole_bytes(&self) -> Option<i64> {
        let is_plain = self.format == Format::BinarySi && self.fraction.is_empty();
        is_plain.then(|| self.whole.parse::<i64>().ok()?.checked_mul(1 << self.power))?
    }

    fn amount(&self) -> Result<Quantity, QuantityError> {
        let scale = -(self.fraction.len() as i64);
        let size = if let Some(bytes) = self.whole_bytes() {
            Quantity::new(bytes, self.format)
        } else if self.format == Format::BinarySi {
            let cap = Quantity::new(i64::MAX, self.format);
            let digits = times_power_of_two(self.digits().rev(), self.power);
            // Anything too precise after rounding to billionths is far above the cap.
            let size =
                from_digits(digits.into_iter(), scale, self.format).map_or(cap, |q| q.min(cap));
            if size.is_zero() || size.magnitude() > 0 {
                size
            } else {
                size.with_format(Format::DecimalSi)
            }
        } else {
            from_digits(self.digits().rev(), scale + self.power, self.format)?
        };
        Ok(if self.negative { -size } else { size })
    }
}

/// Long multiplication, on digits that run from the least significant.
fn times_power_of_two(digits: impl Iterator<Item = u8>, power: i64) -> Vec<u8> {
    let mut carry = 0u128;
    let padded = digits.chain([0; 19]).map(|digit| {
        carry += u128::from(digit) << power;
        let digit = (carry % 10) as u8;
        carry /= 10;
        digit
    });
    padded.collect()
}

/// The number whose digits, from the least significant, start at 10^`scale`.
fn from_digits(
    digits: impl Iterator<Item = u8>,
    scale: i64,
    format: Format,
) -> Result<Quantity, QuantityError> {
    let mut mantissa = 0;
    let mut exponent = NANO;
    for (place, digit) in (scale..).zip(digits).filter(|(_, digit)| *digit != 0) {
        if place < NANO {
            mantissa = 1;
            continue;
        }
        if mantissa == 0 {
            exponent = place;
        }
        let power = power_of_ten(place - exponent).filter(|_| place - exponent < MAX_DIGITS.into());
        mantissa += i128::from(digit) * power.ok_or(QuantityError::TooPrecise)?;
    }
    Ok(Quantity::scaled(mantissa, exponent, format))
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Self::parse(text)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.format == Format::BinarySi
            && let Some((count, suffix)) = self.binary_form()
        {
            return write!(out, "{count}{suffix}");
        }
        let zeros = self.exponent.rem_euclid(3);
        let exponent = self.exponent - zeros;
        write!(out, "{}{}", self.mantissa, &"00"[..zeros as usize])?;
        let suffix = usize::try_from((exponent - NANO) / 3)
            .ok()
            .and_then(|at| DECIMAL_SUFFIXES.get(at));
        match suffix {
            Some(suffix) if self.format != Format::DecimalExponent || exponent == 0 => {
                out.write_str(suffix)
            }
            _ => write!(out, "e{exponent}"),
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn q(text: &str) -> Quantity {
        Quantity::parse(text).unwrap()
    }

    #[test]
    fn canonical_forms() {
        for (text, expected) in [
            ("0", "0"),
            ("0Gi", "0"),
            ("1000m", "1"),
            ("0.5", "500m"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("1000", "1k"),
            ("1500", "1500"),
            ("1e3", "1e3"),
            ("10e2", "1e3"),
            ("1e-2", "10e-3"),
            ("0.0000000001", "1n"),
            ("-1.0000000001", "-1000000001n"),
            ("1.500", "1.500"),
            ("+1", "+1"),
            ("1.1Ki", "1126400m"),
            ("100Ei", "9223372036854775807"),
            ("1E", "1E"),
            ("1e-2000000000", "1e-9"),
            ("1e2000000000", "100e1999999998"),
            ("128Mi", "128Mi"),
            (".5k", "500"),
        ] {
            assert_eq!(canonical(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in [
            "",
            "1K",
            "1 Gi",
            "abc",
            "1.2.3",
            "1e",
            "1e1.5",
            "1mi",
            "--1",
            &"7".repeat(40),
        ] {
            assert!(Quantity::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn arithmetic() {
        assert_eq!((q("1Gi") + q("512Mi")).to_string(), "1536Mi");
        assert_eq!((Quantity::ZERO + q("1Ki")).to_string(), "1Ki");
        assert_eq!((q("1") - q("1500m")).to_string(), "-500m");
        assert_eq!((q("250m") * 8).to_string(), "2");
        assert_eq!(
            (q("1001m").value(), q("1u").milli_value(), q("1e99").value()),
            (2, 1, i64::MAX)
        );
        assert!(q("1e2000000000") + q("1n") > q("1Ei"));
    }

    #[test]
    fn order_sums_and_text_agree_with_integers() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut pick = || random.i64(-5000..5000) * 10i64.pow(random.u32(0..12));
            let (a, b) = (pick(), pick());
            let format =
                [Format::DecimalSi, Format::BinarySi, Format::DecimalExponent][random.usize(0..3)];
            let (left, right) = (
                Quantity::from_milli(a, format),
                Quantity::from_milli(b, format),
            );
            assert_eq!(left.cmp(&right), a.cmp(&b));
            assert_eq!((left + right).milli_value(), a + b);
            assert_eq!(q(&left.to_string()), left);
        }
    }
}
