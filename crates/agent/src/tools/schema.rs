//! A tool's parameters, in the part of JSON Schema that every provider takes.

use serde_json::{Map, Value, json};

/// A name, a type and, unless those say it all, a meaning.
pub type Parameter = (&'static str, Type, &'static str);

pub enum Type {
    Text,
    Integer,
    Boolean,
    OneOf(&'static [&'static str]),
    List(&'static Type),
    Object(&'static [Parameter]),
}

impl Type {
    fn schema(&self) -> Value {
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Integer => json!({"type": "integer"}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::OneOf(words) => json!({"type": "string", "enum": words}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Object(fields) => object(fields, &[]),
        }
    }
}

pub fn object(required: &[Parameter], optional: &[Parameter]) -> Value {
    let properties = required.iter().chain(optional).map(|(name, kind, meaning)| {
        let mut schema = kind.schema();
        if !meaning.is_empty() {
            schema["description"] = (*meaning).into();
        }
        ((*name).to_owned(), schema)
    });
    let required: Value = required.iter().map(|(name, ..)| *name).collect();
    json!({"type": "object", "properties": properties.collect::<Map<_, _>>(), "required": required})
}

/// Models send `null` or `""` for what they would leave out, and put quotes around a number or a
/// list. None of that leaves any doubt of what is meant.
pub fn tidy(
    mut arguments: Map<String, Value>,
    required: &[Parameter],
    optional: &[Parameter],
) -> Value {
    for (name, ..) in optional {
        if arguments.get(*name).is_some_and(|value| value.is_null() || value == "") {
            arguments.remove(*name);
        }
    }
    for (name, kind, _) in required.iter().chain(optional) {
        if let (Type::Integer | Type::Boolean | Type::List(_), Some(value)) =
            (kind, arguments.get_mut(*name))
            && let Some(unquoted) = value.as_str().and_then(|it| serde_json::from_str(it).ok())
        {
            *value = unquoted;
        }
    }
    Value::Object(arguments)
}
