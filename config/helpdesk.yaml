# yaml-language-server: $schema=./headgate.schema.json
# A helpdesk that summarises tickets, with all four tools at work.
# `headgate check` shows what its throttle and tenant cap cost during a large import.

upstreams:
  openai:
    url: https://api.openai.com/v1
    quota: { limit: 500, tokens: 2000000, period: 1m }
    retry: { headroom: 0.2, maxAttempts: 6 }

tenant: headers["x-tenant-id"]

rules:
  # Dropped: a second press of "regenerate" adds nothing.
  - name: regenerate
    match: headers["x-action"] == "regenerate"
    rateLimit: { key: 'headers["x-user-id"]', limit: 1, period: 10s }

  # Merged: a ticket under edit is summarised once, when the edits stop.
  - name: edits
    match: headers["x-action"] == "summarize"
    debounce: { key: 'headers["x-ticket-id"]', period: 30s, timeout: 5m }

  # Delayed and capped: everything else waits its turn.
  - name: pace
    throttle: { limit: 400, period: 1m, burst: 20 }
    concurrency:
      - { limit: 150 }
      - { key: 'headers["x-tenant-id"]', limit: 10 }
    timeouts: { start: 2h }
