//! What is known of models: their windows and prices.

use serde::{Deserialize, Serialize};

use crate::Price;

/// What is known of one model. Nothing here is a guess.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// The most tokens in a request and its reply together.
    pub context_window: Option<u64>,
    /// The most tokens in one reply.
    pub max_output: Option<u64>,
    /// What it costs.
    pub price: Option<Price>,
}

/// A model that a provider offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// What `--model` takes. A server chose this text, so escape it for a terminal.
    pub id: String,
    /// Its window and price.
    #[serde(flatten)]
    pub facts: Facts,
}
