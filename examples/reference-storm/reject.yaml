# The usual first try: refuse whatever comes faster than 400 a minute. Most of the import is lost.
upstreams:
  openai:
    url: https://api.openai.com/v1
    quota: { limit: 500, tokens: 2000000, period: 1m }
rules:
  - name: reject
    rateLimit: { limit: 400, period: 1m }
