//! The parts of which each format's rules are made.

use std::collections::HashSet;

use serde_json::Value;

pub fn require(condition: bool, rule: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(rule.to_owned()) }
}

/// Refuses an object that lacks a `needed` field, or has one that is not `optional` either.
pub fn fields(object: &Value, needed: &[&str], optional: &[&str]) -> Result<(), String> {
    for name in needed {
        require(!object[name].is_null(), &format!("missing required parameter: {name}"))?;
    }
    let mut names = object.as_object().into_iter().flat_map(|object| object.keys());
    let unknown = names.find(|name| ![needed, optional].concat().contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err(format!("unknown parameter: {name}")))
}

pub fn check_tool(name: &Value, schema: &Value) -> Result<(), String> {
    require(is_name(name), "a tool's name must match ^[a-zA-Z0-9_-]{1,64}$")?;
    require(schema["type"] == "object", "a tool's schema must be of type object")?;
    require(schema["properties"].is_object(), "object schema missing properties")?;
    let has_choice = ["anyOf", "oneOf", "allOf"].iter().any(|name| !schema[name].is_null());
    require(!has_choice, "a schema must not have oneOf, allOf or anyOf at the top level")?;
    require(arrays_have_items(schema), "array schema missing items")
}

fn arrays_have_items(schema: &Value) -> bool {
    let inner = schema.as_object().into_iter().flat_map(|it| it.values()).chain(list(schema));
    (schema["type"] != "array" || schema["items"].is_object())
        && inner.into_iter().all(arrays_have_items)
}

/// Refuses a value that is given and is not among `allowed`.
pub fn one_of(name: &str, value: &Value, allowed: &[&str]) -> Result<(), String> {
    require(
        value.is_null() || allowed.contains(&text(value)),
        &format!("Unsupported value: '{name}' does not support {value} with this model."),
    )
}

pub fn is_name(name: &Value) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=64).contains(&text(name).len()) && text(name).bytes().all(plain)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Pairs calls with their results, as every provider insists.
#[derive(Default)]
pub struct Pairing {
    open: Vec<String>,
    used: HashSet<String>,
    pub results: Vec<String>,
}

impl Pairing {
    pub fn call(&mut self, id: &Value) -> Result<(), String> {
        require(is_name(id) && self.used.insert(text(id).into()), "call ids must be unique")?;
        self.open.push(text(id).to_owned());
        self.results.clear();
        Ok(())
    }

    pub fn result(&mut self, id: &Value, result: &Value) -> Result<(), String> {
        let at = self.open.iter().position(|open| id == open).ok_or("a result has no call")?;
        self.open.remove(at);
        let parts = list(result).iter().map(|part| &part["text"]).chain([result]);
        self.results.push(parts.map(text).collect());
        require(
            self.results.last().is_some_and(|result| !result.is_empty()),
            "a result must not be empty",
        )
    }

    pub fn settled(&self) -> Result<(), String> {
        require(self.open.is_empty(), "a call has no result right after it")
    }
}
