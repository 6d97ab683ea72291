import { LEASE_MS, TURN_CHECK_MS, TURN_GRACE_MS } from '../protocol.ts';

/**
 * Turn-taking. A replica that is denied leaves a claim on the balance that blocked it, and a take passes only if it
 * leaves enough for older claims. Age is carried from one balance to the next, so no two replicas wait for each other.
 */
export const CLAIMS = `
local NO_CLAIMS = struct.pack('<H', 0)
local anyClaims = false
local wakes = {}

local function readClaims(raw)
  local count, at = struct.unpack('<H', raw)
  local claims = false
  for _ = 1, count do
    local claim = {}
    claim.owner, claim.amount, claim.sinceMs, claim.dueMs, claim.lapseMs, at = struct.unpack('<ddddd', raw, at)
    if claim.lapseMs > nowMs then
      claims, anyClaims = claims or {}, true
      claims[#claims + 1] = claim
    end
  end
  return claims, at
end

local function writeClaims(claims)
  local parts, lifeMs = { struct.pack('<H', #claims) }, 0
  for index, claim in ipairs(claims) do
    parts[index + 1] = struct.pack('<ddddd', claim.owner, claim.amount, claim.sinceMs, claim.dueMs, claim.lapseMs)
    lifeMs = max(lifeMs, claim.lapseMs - nowMs)
  end
  return table.concat(parts), lifeMs
end

local function ownClaim(balance)
  if not balance.claims then return nil end
  for index, claim in ipairs(balance.claims) do
    if claim.owner == me then return claim, index end
  end
end

local function wake(claim, name)
  if claim.owner == me then return end
  wakes[claim.owner] = wakes[claim.owner] or {}
  table.insert(wakes[claim.owner], name)
end

-- The owner has this long to ask again. One that no longer waits stays silent, and its claim lapses.
local function summon(balance, claim, name, withinMs)
  if claim.lapseMs <= nowMs + withinMs then return end
  claim.lapseMs, balance.changed = nowMs + withinMs, true
  wake(claim, name)
end

-- Older claims may lapse, so the wait that they add is told only as far as it is certain.
local function waitInTurnMs(balance, meter, name, amount, lateMs, sinceMs, bareWaitMs)
  local claimed, certainMs = 0, ${TURN_CHECK_MS}
  for _, claim in ipairs(balance.claims) do
    if claim.owner ~= me and claim.sinceMs < sinceMs then claimed = claimed + claim.amount end
  end
  if claimed == 0 then return bareWaitMs end
  local waitMs = balance.rules.waitMs(balance, meter, amount, lateMs, claimed)
  if waitMs == bareWaitMs then return waitMs end
  for _, claim in ipairs(balance.claims) do
    if claim.owner ~= me and claim.sinceMs < sinceMs then
      if bareWaitMs == 0 then
        summon(balance, claim, name, balance.rules == slots and ${TURN_GRACE_MS} or ${TURN_CHECK_MS})
      end
      certainMs = min(certainMs, claim.lapseMs - nowMs)
    end
  end
  return max(bareWaitMs, min(waitMs, certainMs))
end

local function stakeClaim(balance, meter, amount, waitMs, sinceMs)
  local claims, claim = balance.claims or {}, ownClaim(balance)
  -- Of one batch's denials the first is the call whose turn it is.
  if claim and claim.staked then return end
  if not claim then
    claim = { owner = me, sinceMs = nowMs }
    for _, other in ipairs(claims) do claim.sinceMs = max(claim.sinceMs, other.sinceMs + 0.001) end
    claims[#claims + 1] = claim
  end
  claim.staked, claim.amount, claim.sinceMs = true, min(amount, meter.limit), min(claim.sinceMs, sinceMs)
  claim.dueMs = nowMs + (waitMs == NEVER and ${LEASE_MS} or waitMs)
  claim.lapseMs = claim.dueMs + ${TURN_GRACE_MS}
  balance.claims, balance.changed, anyClaims = claims, true, true
end

local function dropClaim(balance)
  local claim, index = ownClaim(balance)
  if claim then table.remove(balance.claims, index) end
end

local function keepClaim(balance)
  local claim = ownClaim(balance)
  if claim then claim.lapseMs, balance.changed = nowMs + ${LEASE_MS}, true end
end

-- Wakes the claims that free slots cover, and one more, which takes over if they stay away.
local function offerSlots(balance, meter, name)
  local free = meter.limit - slots.used(balance)
  if free <= 0 then return end
  table.sort(balance.claims, function(a, b) return a.sinceMs < b.sinceMs end)
  for _, claim in ipairs(balance.claims) do
    summon(balance, claim, name, free > 0 and ${TURN_GRACE_MS} or ${TURN_CHECK_MS})
    if free <= 0 then return end
    free = free - claim.amount
  end
end
`;
