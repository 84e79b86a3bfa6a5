//! Tool calls, put together from the fragments of a Chat Completions stream.
//!
//! By the specification `index` tells calls apart. Real servers also give every call index 0, leave
//! out the index or the id, give one id to several calls, and repeat the name in each fragment.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    ToolCall,
    format::{Distinct, arguments_text, string},
};

#[derive(Default)]
pub(super) struct Calls(Vec<Draft>);

#[derive(Default)]
struct Draft {
    index: Option<u64>,
    call: ToolCall,
    /// Gemini's signature of its reasoning, which must go back with the call.
    extra_content: Value,
    /// Whether it began with nothing but the name and id of the call before.
    may_be_echo: bool,
}

impl Draft {
    fn is_whole(&self) -> bool {
        let text = self.call.arguments.trim_end();
        text.ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
    }

    fn is_continued_by(&self, id: &str, name: &str) -> bool {
        let other_id = !id.is_empty() && !self.call.id.is_empty() && id != self.call.id;
        let named_again = !name.is_empty() && !self.call.name.is_empty();
        match (other_id, named_again) {
            (false, false) => true,
            (true, true) => false,
            _ => !self.is_whole() && (!named_again || name == self.call.name),
        }
    }
}

impl Calls {
    pub fn add(&mut self, fragment: &Value) {
        let (index, id) = (fragment["index"].as_u64(), string(&fragment["id"]));
        let name = string(&fragment["function"]["name"]);
        let placed = |draft: &Draft| index.is_none() || draft.index == index;
        let by_id = self.0.iter().rposition(|it| placed(it) && !id.is_empty() && it.call.id == id);
        let at = match by_id.or_else(|| self.0.iter().rposition(placed)) {
            Some(at) if self.0[at].is_continued_by(id, name) => at,
            before => {
                let before = before.map(|at| &self.0[at].call);
                let may_be_echo =
                    before.is_some_and(|it| it.name == name && (id.is_empty() || it.id == id));
                self.0.push(Draft { index, may_be_echo, ..Draft::default() });
                self.0.len() - 1
            }
        };
        let draft = &mut self.0[at];
        for (field, value) in [(&mut draft.call.id, id), (&mut draft.call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        draft.call.arguments += &arguments_text(&fragment["function"]["arguments"]);
        if !fragment["extra_content"].is_null() {
            draft.extra_content = fragment["extra_content"].clone();
        }
    }

    /// Each call once, with an id of its own, and its `extra_content`.
    pub fn finish(self) -> Vec<(ToolCall, Value)> {
        let mut distinct = Distinct::default();
        let admit = |Draft { call, extra_content, may_be_echo, .. }| {
            if call.arguments.is_empty() && (may_be_echo || call.name.is_empty()) {
                return None;
            }
            Some((distinct.admit(&call.id, &call.name, call.arguments)?, extra_content))
        };
        self.0.into_iter().filter_map(admit).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    type Fragment = (Option<u64>, &'static str, &'static str, &'static str);

    #[test]
    fn each_call_comes_out_once_however_the_server_numbers_them() {
        let (zero, one) = (Some(0), Some(1));
        let (a, b) = (r#"{"a":"}"}"#, r#"{"b":2}"#);
        let (a1, a2) = a.split_at(7);
        let streams: &[(&str, &[Fragment])] = &[
            ("interleaved", &[(zero, "x", "f", a1), (one, "y", "f", b), (zero, "", "", a2)]),
            ("one index", &[(zero, "x", "f", a1), (zero, "y", "f", b), (zero, "x", "", a2)]),
            ("no ids", &[(zero, "", "f", a), (zero, "", "f", ""), (zero, "", "", b)]),
            ("no index", &[(None, "", "f", a1), (None, "", "", a2), (None, "", "f", b)]),
            ("one id", &[(zero, "x", "f", a), (one, "x", "f", b)]),
            ("one id and index", &[(zero, "x", "f", a), (zero, "x", "f", b)]),
            ("an id a fragment", &[(zero, "x", "f", a1), (zero, "y", "", a2), (one, "z", "f", b)]),
            ("sent again", &[(zero, "x", "f", a), (one, "y", "f", b), (zero, "x", "f", a)]),
            (
                "the name in each fragment",
                &[
                    (zero, "x", "f", a1),
                    (zero, "x", "f", a2),
                    (zero, "x", "f", ""),
                    (one, "y", "f", b),
                ],
            ),
        ];
        for (quirk, fragments) in streams {
            let mut calls = Calls::default();
            for (index, id, name, arguments) in *fragments {
                let function = json!({"name": name, "arguments": arguments});
                calls.add(&json!({"index": index, "id": id, "function": function}));
            }
            let calls: Vec<_> = calls.finish().into_iter().map(|(call, _)| call).collect();
            let made: Vec<_> = calls.iter().map(|it| (&*it.name, &*it.arguments)).collect();
            assert_eq!(made, [("f", a), ("f", b)], "{quirk}");
            assert!(!calls[0].id.is_empty() && calls[0].id != calls[1].id, "{quirk}");
        }
    }
}
