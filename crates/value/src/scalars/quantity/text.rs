//! Reading and writing quantities.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::{Format, MAX_DIGITS, Quantity, QuantityError, power_of_ten};

const NANO: i64 = -9;
/// The suffixes from 10^-9 to 10^18, a factor of 1000 apart.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The text that the API returns for a quantity that was sent as `text`.
///
/// Kubernetes keeps some spellings that are not the shortest, such as `1.500`, and so does this.
pub fn canonical(text: &str) -> Result<Cow<'_, str>, QuantityError> {
    let parts = Parts::split(text)?;
    if text == "0" || parts.keeps_spelling() {
        return Ok(Cow::Borrowed(text));
    }
    let mut amount = parts.amount()?;
    // Written without a suffix, a binary amount is a decimal one when it is next read: 312.5Ki is 320k.
    if matches!(amount.binary_form(), Some((_, ""))) {
        amount.format = Format::DecimalSi;
    }
    Ok(Cow::Owned(amount.to_string()))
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

impl Quantity {
    /// Reads a quantity. Anything finer than a billionth is rounded away from zero, and amounts
    /// with a binary suffix are capped at 2^63-1.
    pub fn parse(text: &str) -> Result<Self, QuantityError> {
        Parts::split(text)?.amount()
    }

    fn binary_form(self) -> Option<(i128, &'static str)> {
        let count = self.in_units(0).filter(|_| self.format == Format::BinarySi);
        let mut count = count.filter(|count| count.unsigned_abs() >= 1024)?;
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

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Self::parse(text)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((count, suffix)) = self.binary_form() {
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
