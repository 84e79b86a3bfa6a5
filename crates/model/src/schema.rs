//! Fits a tool's JSON Schema to what every provider takes.

use serde_json::{Map, Value, json};

use crate::format::list;

const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// The top must be a plain object with properties (Anthropic, OpenAI), no dialect may be named
/// (Gemini), and an array must say what it holds (OpenAI, Gemini). The result takes all that the
/// schema took; the tool checks its own arguments.
pub(crate) fn fit(schema: &Value) -> Value {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    for choice in CHOICES.iter().flat_map(|name| list(&schema[name])) {
        for (name, property) in choice["properties"].as_object().into_iter().flatten() {
            properties.entry(name).or_insert_with(|| property.clone());
        }
    }
    top.retain(|name, _| {
        !CHOICES.contains(&&**name) && !["$schema", "not", "enum"].contains(&&**name)
    });
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    give_arrays_items(&mut top);
    top.into()
}

fn give_arrays_items(schema: &mut Map<String, Value>) {
    let is_array = |kind: &Value| kind == "array" || list(kind).iter().any(|it| it == "array");
    if schema.get("type").is_some_and(is_array) {
        schema.entry("items").or_insert_with(|| json!({}));
    }
    for (name, value) in schema {
        let inner: Vec<&mut Value> = match (name.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(map)) => {
                map.values_mut().collect()
            }
            (name, Value::Array(choices)) if CHOICES.contains(&name) => {
                choices.iter_mut().collect()
            }
            ("items" | "additionalProperties", one) => vec![one],
            _ => continue,
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(give_arrays_items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_loses_only_what_a_provider_would_refuse() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": {"enum": {"anyOf": [{"type": ["array", "null"]}]}},
            "oneOf": [{"properties": {"type": {"const": {"type": "array"}}}}],
            "required": ["enum"],
        });
        let properties = json!({
            "enum": {"anyOf": [{"type": ["array", "null"], "items": {}}]},
            "type": {"const": {"type": "array"}},
        });
        assert_eq!(
            fit(&schema),
            json!({"type": "object", "properties": properties, "required": ["enum"]})
        );
        assert_eq!(fit(&Value::Null), json!({"type": "object", "properties": {}}));
    }
}
