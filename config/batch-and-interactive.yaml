# yaml-language-server: $schema=./headgate.schema.json
# Batch jobs beside interactive calls on one quota. Jobs send `x-workload: batch`.
# They use whatever the interactive calls leave, which at night is everything.

upstreams:
  openai:
    url: https://api.openai.com/v1
    quota: { limit: 5000, tokens: 2M, period: 1m }

# Two tenants: the fair queue divides the quota between them by weight.
tenant: 'headers[?"x-workload"].orValue("") == "batch" ? "batch" : "interactive"'

rules:
  # Nine tenths of the quota while both have calls waiting.
  - name: interactive
    match: tenant == "interactive"
    weight: 9
    timeouts: { start: 1m }

  # Give the jobs' SDK a timeout at least this long.
  - name: batch
    match: tenant == "batch"
    weight: 1
    timeouts: { start: 30m }
