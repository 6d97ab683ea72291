# yaml-language-server: $schema=./headgate.schema.json
# Anthropic: set ANTHROPIC_BASE_URL=http://127.0.0.1:8080
# It limits requests, input and output separately for each class of model. The figures here are
# examples: copy yours from its console, or delete `quota` to have them learned.

upstreams:
  anthropic:
    url: https://api.anthropic.com
    quota:
      - match: model.contains("opus")
        limit: 1000
        inputTokens: 450k
        outputTokens: 90k
        period: 1m
      - match: model.contains("sonnet")
        limit: 1000
        inputTokens: 450k
        outputTokens: 90k
        period: 1m

# The end user that the SDK names in each call.
tenant: body.metadata.user_id
