# Delay instead of refusing, and hold each tenant to 10 calls at once. The import is safe if its callers
# will wait, but the cap leaves most of the quota idle.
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
    throttle: { limit: 400, period: 1m, burst: 20 }
    concurrency:
      - { limit: 150 }
      - { key: 'headers["x-tenant-id"]', limit: 10 }
    timeouts: { start: 2h }
