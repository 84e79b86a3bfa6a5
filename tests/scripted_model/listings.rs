//! What each host says of its models. They are `scripted` and `scripted-mini`, whatever is asked for.

use serde_json::{Value, json};

use super::Asked;

pub fn answer(request: &Asked, window: Option<usize>) -> Option<Value> {
    let is = |header| request.headers.contains_key(header);
    let describe = |id: &str| match request.host.as_str() {
        _ if is("anthropic-version") => {
            json!({"id": id, "type": "model", "max_input_tokens": window})
        }
        _ if is("x-goog-api-key") => json!({
            "name": format!("models/{id}"), "inputTokenLimit": window,
            "supportedGenerationMethods": ["generateContent"],
        }),
        "openrouter" => json!({
            "id": id, "context_length": window,
            "pricing": {"prompt": if id == "scripted" { "0.000003" } else { "-1" }, "completion": "0.000015"},
        }),
        "vercel" => json!({
            "id": id, "type": "language", "context_window": window,
            "pricing": {"input": "0.000003", "output": "0.000015"},
        }),
        "llamacpp" => json!({"id": id, "owned_by": "llamacpp", "meta": {"n_ctx_train": 1 << 20}}),
        "lmstudio" => json!({"id": id, "owned_by": "organization_owner"}),
        "ollama" => json!({"id": format!("{id}:latest"), "owned_by": "library"}),
        "openai" | "azure" => json!({"id": id, "object": "model", "owned_by": "openai"}),
        _ => json!({"id": id, "object": "model", "owned_by": "vllm", "max_model_len": window}),
    };
    let each = |describe: &dyn Fn(&str) -> Value| ["scripted", "scripted-mini"].map(describe);
    Some(match request.path.as_str() {
        "v1/models" if is("x-goog-api-key") => json!({"models": each(&describe)}),
        "v1/models" | "openai/models" | "openai/v1/models" => json!({"data": each(&describe)}),
        "v1/key" | "v1/credits" => json!({}),
        "props" => json!({"default_generation_settings": {"n_ctx": window}}),
        "api/v0/models" => json!({"data": each(&|id| {
            json!({"id": id, "max_context_length": 1 << 20, "loaded_context_length": window})
        })}),
        "api/tags" | "api/ps" => json!({"models": each(&|id| {
            let loaded = window.filter(|_| request.path == "api/ps");
            json!({"name": format!("{id}:latest"), "context_length": loaded})
        })}),
        "api/show" => {
            json!({"model_info": {"general.architecture": "llama", "llama.context_length": window}})
        }
        path => describe(path.strip_prefix("v1/models/")?),
    })
}
