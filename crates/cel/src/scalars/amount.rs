//! A quantity, and how it was written.

use pintle_value::quantity;

#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub value: quantity::Quantity,
    /// Kubernetes takes a quantity for an integer only if it is written in whole units: `1.5k` is one, `1000m` is not.
    pub in_whole_units: bool,
}

impl Amount {
    pub fn parse(text: &str) -> Result<Self, String> {
        let value = quantity::Quantity::parse(text).map_err(|why| why.to_string())?;
        let (number, suffix) = text.split_at(
            text.find(|c: char| c.is_ascii_alphabetic())
                .unwrap_or(text.len()),
        );
        let decimals = number
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len());
        // What a one in the last written place stands for.
        let unit = quantity::Quantity::parse(&match decimals {
            0 => format!("1{suffix}"),
            _ => format!("0.{}1{suffix}", "0".repeat(decimals - 1)),
        });
        let in_whole_units = if suffix.ends_with('i') {
            decimals == 0
        } else {
            unit.is_ok_and(|unit| unit.is_integer())
        };
        Ok(Self {
            value,
            in_whole_units,
        })
    }

    pub fn integer(&self) -> Option<i64> {
        self.value.as_i64().filter(|_| self.in_whole_units)
    }
}
