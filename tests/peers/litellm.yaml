# The scripted model, by two of its formats. LiteLLM translates from the one that Sandbar speaks.
model_list:
  - model_name: chat
    litellm_params:
      model: hosted_vllm/scripted
      api_base: http://127.0.0.1:PORT/openai/v1
      api_key: scripted-key
      additional_drop_params: [max_tokens]
  - model_name: messages
    litellm_params:
      model: anthropic/scripted
      api_base: http://127.0.0.1:PORT
      api_key: scripted-key
litellm_settings:
  drop_params: true
  telemetry: false
router_settings:
  num_retries: 0
