//! Tokens, and what they cost.

use std::{fmt, ops::AddAssign};

use serde::{Deserialize, Serialize};

/// Tokens used, as far as the server says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Those read, cached ones included.
    pub input_tokens: u64,
    /// Those written, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that came from the provider's cache.
    pub cached_tokens: u64,
    /// The part of the input that went into that cache.
    pub cache_write_tokens: u64,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: u64,
    /// What all of them cost, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Whether some were worked out from the length of the text, since the server did not say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// About right for prose, and low for code.
pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

impl AddAssign for Usage {
    /// A sum has a cost only if each part that used anything has one.
    fn add_assign(&mut self, more: Self) {
        self.cost = match (self.cost, more.cost) {
            (Some(one), Some(other)) => Some(Cost(one.0.saturating_add(other.0))),
            _ if *self == Self::default() => more.cost,
            _ if more == Self::default() => self.cost,
            _ => None,
        };
        self.estimated |= more.estimated;
        for (sum, part) in [
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.cached_tokens, more.cached_tokens),
            (&mut self.cache_write_tokens, more.cache_write_tokens),
            (&mut self.reasoning_tokens, more.reasoning_tokens),
        ] {
            *sum = sum.saturating_add(part);
        }
    }
}

/// US dollars, counted in billionths so that sums are exact. In JSON it is a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Cost(u64);

impl From<f64> for Cost {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.0 as f64 / 1e9
    }
}

impl fmt::Display for Cost {
    /// `$1.25`, or `$0.0031` where cents are too coarse.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let is_coarse = dollars < 1.0 && !self.0.is_multiple_of(10_000_000);
        let text = format!("${dollars:.*}", if is_coarse { 4 } else { 2 });
        out.pad(&text)
    }
}

/// What a million tokens cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    /// Read afresh.
    pub input: Cost,
    /// Written.
    pub output: Cost,
    /// Read from the cache, if that has a price of its own.
    pub cache_read: Option<Cost>,
    /// Put into the cache, if that has a price of its own.
    pub cache_write: Option<Cost>,
}

impl Price {
    /// What these tokens cost, unless some are of a kind that has no known price.
    pub(crate) fn of(&self, usage: &Usage) -> Option<Cost> {
        let cached = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
        let parts = [
            (usage.input_tokens.saturating_sub(cached), Some(self.input)),
            (usage.output_tokens, Some(self.output)),
            (usage.cached_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
        ];
        let mut sum = 0;
        for (tokens, price) in parts.into_iter().filter(|(tokens, _)| *tokens > 0) {
            sum += u128::from(tokens) * u128::from(price?.0) / 1_000_000;
        }
        sum.try_into().ok().map(Cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_known_only_if_every_part_of_it_is() {
        let price = Price {
            input: 4.0.into(),
            output: 20.0.into(),
            cache_read: Some(0.2.into()),
            cache_write: None,
        };
        let mut usage = Usage {
            input_tokens: 1500,
            output_tokens: 100,
            cached_tokens: 500,
            ..Usage::default()
        };
        assert_eq!(price.of(&Usage { cache_write_tokens: 1, ..usage }), None);

        let unpriced = usage;
        usage.cost = price.of(&usage);
        let mut sum = Usage::default();
        [usage, Usage::default(), usage].into_iter().for_each(|part| sum += part);
        assert_eq!(sum.cost.unwrap().to_string(), "$0.0122");
        [unpriced, usage].into_iter().for_each(|part| sum += part);
        assert_eq!((sum.cost, sum.input_tokens), (None, 6000));
    }
}
