//! Kubernetes' resource quantities, such as `250m`, `1.5Gi` and `12e6`, in exact whole thousandths.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::de::{Deserialize, Deserializer, Error, Visitor};

use crate::text::quoted;

/// An amount of a resource. Finer fractions are rounded up, as the API server rounds what it stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    thousandths: i128,
}

/// Kubernetes caps a quantity at the largest 64-bit integer.
const MAX_THOUSANDTHS: i128 = i64::MAX as i128 * 1000;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Few enough that the largest suffix cannot overflow.
const SIGNIFICANT_DIGITS: usize = 19;

impl Quantity {
    pub const ZERO: Self = Self { thousandths: 0 };

    pub fn whole(units: i64) -> Self {
        Self { thousandths: i128::from(units) * 1000 }
    }

    /// The scheduler counts everything but CPU in whole units.
    #[must_use]
    pub fn rounded_up(self) -> Self {
        Self { thousandths: (self.thousandths + 999).div_euclid(1000) * 1000 }
    }

    /// For shares and for JSON. Decisions use the exact value.
    pub fn approximate(self) -> f64 {
        self.thousandths as f64 / 1000.0
    }

    /// Like [`Self::display`], but never rounded up, so that it can be given as a request that fits.
    pub fn display_at_most(self, resource: &str) -> String {
        match self.thousandths / (1000 << 20) {
            mebibytes @ 1.. if is_bytes(resource) => format!("{mebibytes}Mi"),
            _ => self.display(""),
        }
    }

    /// As people write this resource: `1500m` of CPU, `1.5Gi` of memory, `2` GPUs.
    pub fn display(self, resource: &str) -> String {
        let scale = |index: usize| 1024_f64.powi(index as i32 + 1);
        let suffix = (0..BINARY_SUFFIXES.len()).rfind(|index| self.approximate().abs() >= scale(*index));
        match suffix {
            Some(index) if is_bytes(resource) => {
                format!("{}{}", (self.approximate() / scale(index) * 100.0).round() / 100.0, BINARY_SUFFIXES[index])
            }
            _ if self.thousandths % 1000 == 0 => (self.thousandths / 1000).to_string(),
            _ => format!("{}m", self.thousandths),
        }
    }
}

fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// The powers of ten and of 1024 that a suffix stands for.
fn powers(suffix: &str) -> Option<(i64, u32)> {
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((0, index as u32 + 1));
    }
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((index as i64 * 3 - 9, 0));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((exponent.into(), 0))
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{} is not a quantity such as 500m, 2 or 1.5Gi", quoted(text));
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(invalid());
        }
        let (tens, kibis) = powers(suffix).ok_or_else(invalid)?;

        let mut digits = whole.bytes().chain(fraction.bytes()).skip_while(|digit| *digit == b'0');
        let kept = digits.by_ref().take(SIGNIFICANT_DIGITS).fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        let (dropped, is_inexact) = digits.fold((0, false), |(count, any), digit| (count + 1, any || digit != b'0'));
        let mantissa = (kept + u128::from(is_inexact)) * 1024_u128.pow(kibis);
        let exponent = tens + 3 + dropped - fraction.len() as i64;
        let scale = 10_u128.saturating_pow(exponent.unsigned_abs().min(40) as u32);
        let size = if exponent < 0 { mantissa.div_ceil(scale) } else { mantissa.saturating_mul(scale) };
        let size = i128::try_from(size).map_or(MAX_THOUSANDTHS, |size| size.min(MAX_THOUSANDTHS));
        Ok(Self { thousandths: if trimmed.starts_with('-') { -size } else { size } })
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { thousandths: self.thousandths + other.thousandths }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { thousandths: self.thousandths - other.thousandths }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Manifests write quantities as strings, as numbers, and as `null` for none.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Quantity, E> {
        Ok(Quantity::whole(number.try_into().unwrap_or(i64::MAX)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Quantity, E> {
        Ok(Quantity::whole(number))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_unit<E>(self) -> Result<Quantity, E> {
        Ok(Quantity::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation_exactly() {
        for (text, thousandths) in [
            ("0", 0),
            ("0e999999999", 0),
            ("250m", 250),
            ("0.1", 100),
            (".5", 500),
            ("+2.", 2000),
            ("-1", -1000),
            ("1.5Gi", 1_610_612_736_000),
            ("129M", 129_000_000_000),
            ("12e6", 12_000_000_000),
            ("1E-2", 10),
            ("1E", 10_i128.pow(21)),
            ("100n", 1),
            ("1e-999999999", 1),
            ("1.00000000000000000000000001", 1001),
            ("9007199254740993", 9_007_199_254_740_993_000),
            ("99999999999999999999999999Ei", MAX_THOUSANDTHS),
        ] {
            assert_eq!(text.parse(), Ok(Quantity { thousandths }), "{text}");
        }
        for text in ["", "m", "1K", "1.2.3", "1 Gi", "1gi", "1e", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn prints_as_people_write() {
        let shown = |text: &str, resource| text.parse::<Quantity>().unwrap().display(resource);
        assert_eq!([shown("1.5", "cpu"), shown("2048", "cpu"), shown("1536Mi", "memory")], ["1500m", "2048", "1.5Gi"]);
    }
}
