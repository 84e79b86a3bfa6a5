//! Reads the list that models.dev publishes.

use reqwest::Client;
use sandbar_core::{ErrorKind, Result, text};
use serde_json::Value;

use super::{Entry, Facts};
use crate::{Cost, Price, Provider, Thinking, address, discovery::tokens, format::list, http};

pub(super) async fn fetch(source: &str) -> Result<Vec<Entry>> {
    let url = address::parse(source, "--catalog-url in full")?;
    let failed = |why: &str| {
        let (place, why) = (address::shown(&url), &why[..why.floor_char_boundary(200)]);
        ErrorKind::Model
            .error(format!("cannot fetch the catalog from {place}: {}", text::one_line(why)))
            .hint("try again later; a model works without it, given --model")
    };
    let request = http::client(Client::builder(), &url)?.get(url.clone());
    let answer = http::json(request).await.map_err(|failure| failed(&failure.reason))?;
    let mut entries = Vec::new();
    for (provider, about) in answer.as_object().into_iter().flatten() {
        if Provider::ALL.iter().any(|it| it.listed_as == Some(provider)) {
            let models = about["models"].as_object().into_iter().flatten();
            entries.extend(models.filter_map(|(id, model)| entry(provider, id, model)));
        }
    }
    if entries.is_empty() { Err(failed("it lists no models")) } else { Ok(entries) }
}

fn entry(provider: &str, id: &str, model: &Value) -> Option<Entry> {
    let output = model["modalities"]["output"].as_array();
    let writes = output.is_none_or(|kinds| kinds.iter().any(|kind| kind == "text"));
    let (limit, cost) = (&model["limit"], &model["cost"]);
    if !limit.is_object() || !writes || id.contains("embedding") {
        return None;
    }
    let tier = |tier: &Value| {
        let size = tier["tier"]["size"].as_u64().filter(|_| tier["tier"]["type"] == "context")?;
        Some((size, price(tier)?))
    };
    let mut tiers: Vec<_> = list(&cost["tiers"]).iter().filter_map(tier).collect();
    if tiers.is_empty() {
        tiers.extend(price(&cost["context_over_200k"]).map(|price| (200_000, price)));
    }
    let efforts = list(&model["reasoning_options"]).iter().find(|it| it["type"] == "effort");
    let efforts = efforts.map_or(&[][..], |option| list(&option["values"]));
    let is_listed = |level: &Thinking| efforts.iter().any(|it| it == level.effort());
    Some(Entry {
        provider: provider.into(),
        id: id.into(),
        facts: Facts {
            // Some models keep part of their window for the reply.
            context_window: [&limit["input"], &limit["context"]]
                .into_iter()
                .filter_map(tokens)
                .min(),
            max_output: tokens(&limit["output"]),
            price: price(cost),
        },
        tiers,
        levels: Thinking::ALL.into_iter().filter(is_listed).collect(),
    })
}

fn price(cost: &Value) -> Option<Price> {
    let dollars = |name: &str| cost[name].as_f64().filter(|&it| it >= 0.0).map(Cost::from);
    Some(Price {
        input: dollars("input")?,
        output: dollars("output")?,
        cache_read: dollars("cache_read"),
        cache_write: dollars("cache_write"),
    })
}
