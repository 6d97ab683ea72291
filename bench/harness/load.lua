-- Arguments: path, body file, number of tenants, prefix for new user keys or "", then header names and values.
local prepared, sent = {}, 0
local newUsers, beforeUser, afterUser

function init(args)
  local file = assert(io.open(args[2], "rb"))
  local body = file:read("*a")
  file:close()
  local headers = {}
  for i = 5, #args, 2 do headers[args[i]] = args[i + 1] end
  newUsers = args[4] ~= "" and args[4]
  beforeUser, afterUser = {}, {}
  for tenant = 1, tonumber(args[3]) do
    headers["x-tenant-id"] = "tenant-" .. tenant
    headers["x-user-id"] = newUsers and "<user>" or "user-" .. tenant
    prepared[tenant] = wrk.format("POST", args[1], headers, body)
    if newUsers then beforeUser[tenant], afterUser[tenant] = prepared[tenant]:match("^(.-)<user>(.*)$") end
  end
end

function request()
  sent = sent + 1
  local tenant = sent % #prepared + 1
  if not newUsers then return prepared[tenant] end
  return string.format("%s%s%012d%s", beforeUser[tenant], newUsers, sent, afterUser[tenant])
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"calls":%d,"micros":%d,"medianMicros":%d,"p99Micros":%d,"badStatuses":%d,"socketErrors":%d}\n',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
