# No throttle and no tenant cap: the quota sets the pace, and the fair queue keeps the import out of
# everyone else's way.
upstreams:
  openai:
    url: https://api.openai.com/v1
    quota: { limit: 500, tokens: 2000000, period: 1m }
rules:
  - name: regenerate
    match: headers["x-action"] == "regenerate"
    rateLimit: { key: 'headers["x-user-id"]', limit: 1, period: 10s }
  - name: edits
    match: headers["x-action"] == "summarize"
    debounce: { key: 'headers["x-ticket-id"]', period: 30s, timeout: 5m }
  - name: pace
    concurrency: { limit: 150 }
    timeouts: { start: 2h }
