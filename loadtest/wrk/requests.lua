-- wrk --script requests.lua URL -- PATTERN SECRET_KEY SEED [PAID_FILE]
--
-- PAID_FILE has a line "ORDER KEY PAYMENT" for each order that was paid beforehand.
-- The last line of output is a report in JSON.

local CLICKS = 50
local CHECKOUT = '{"orderId":"%s","amount":19900,"currency":"KRW","paymentMethodToken":"tok_ok"}'

local secret_key
local paid = {}

-- Random, as real ones are: ids in sequence would flatter the database's indexes.
local function uuid()
  local random = math.random
  return string.format("%08x-%04x-4%03x-a%03x-%012x", random(0, 2 ^ 32 - 1), random(0, 2 ^ 16 - 1),
    random(0, 2 ^ 12 - 1), random(0, 2 ^ 12 - 1), random(0, 2 ^ 48 - 1))
end

local function http(method, path, credential, more_headers, body)
  return string.format("%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"
    .. "Content-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s",
    method, path, wrk.headers.Host, credential, more_headers, #body, body)
end

local function post(path, key, body)
  return http("POST", path, secret_key, "Idempotency-Key: " .. key .. "\r\n", body)
end

local function get(path)
  return http("GET", path, secret_key, "", "")
end

local function checkout(order, key)
  -- Restate's URL ends with a virtual object's name, and the order is that object's key.
  local path = wrk.path == "/" and "/payments/checkout" or wrk.path .. "/" .. order .. "/checkout"
  return post(path, key, CHECKOUT:format(order))
end

-- Each returns a function from a request's number (0, 1, ...) to that request, and counts in
-- `begun` the orders or refunds that it starts.
local patterns = {}

function patterns.new_orders()
  return function()
    begun = begun + 1
    return checkout(uuid(), uuid())
  end
end

-- Buyers arrive over the first second, and not all in its first instant.
function patterns.staggered_orders()
  function delay()
    return next(statuses) == nil and math.random(0, 999) or 0
  end
  return patterns.new_orders()
end

-- A replay and a losing click by turns, each for an order that no other request names.
function patterns.each_once()
  local requests = {}
  for index, it in ipairs(paid) do
    requests[index] = checkout(it.order, index % 2 == 0 and it.key or uuid())
  end
  return function(n)
    -- Running out of orders fails the run, with a 400.
    return requests[n + 1] or checkout("", "")
  end
end

local function new_orders_with(body)
  return function()
    begun = begun + 1
    return post("/payments/checkout", uuid(), body:format(uuid()))
  end
end

local function checkout_with(fields)
  return CHECKOUT:sub(1, -2) .. "," .. fields .. "}"
end

-- The one kind of payment that every provider takes without a browser.
function patterns.saved_cards()
  return new_orders_with(checkout_with('"customerId":"cus_1","offSession":true'))
end

function patterns.declines()
  return new_orders_with((CHECKOUT:gsub("tok_ok", "tok_declined")))
end

-- A basket of 200 lines, near the limit of `metadata`.
function patterns.large_orders()
  local lines = {}
  for line = 1, 200 do
    lines[line] = string.format('{"sku":"%s","quantity":%d,"price":%d}', uuid(), line, math.random(1e6))
  end
  return new_orders_with(checkout_with('"metadata":{"lines":[' .. table.concat(lines, ",") .. "]}"))
end

-- Two requests an order: `first`, and then the one that `follow_up` makes of its answer, if any.
local function in_pairs(first, follow_up)
  local waiting, count = {}, response
  function response(status, _, body)
    count(status)
    waiting[#waiting + 1] = follow_up(body)
  end
  return function()
    return table.remove(waiting) or first()
  end
end

local function field(body, name)
  return body:match('"' .. name .. '":"([^"]+)"')
end

function patterns.captures()
  return in_pairs(new_orders_with(checkout_with('"capture":"manual"')), function(body)
    if field(body, "status") == "AUTHORIZED" then
      return post("/payments/" .. field(body, "paymentId") .. "/capture", uuid(), "{}")
    end
  end)
end

function patterns.cancels()
  return in_pairs(patterns.new_orders(), function(body)
    if field(body, "status") == "CAPTURED" then
      return post("/orders/" .. field(body, "orderId") .. "/cancel", uuid(), "{}")
    end
  end)
end

-- A server's PUT of a new order, then a page's checkout with the client secret from its answer.
function patterns.browser()
  local function put()
    begun = begun + 1
    return http("PUT", "/orders/" .. uuid(), secret_key, "", '{"amount":19900,"currency":"KRW"}')
  end
  return in_pairs(put, function(body)
    local secret = field(body, "clientSecret")
    return secret and http("POST", "/payments/checkout", secret,
      "Origin: https://shop.example\r\nIdempotency-Key: " .. uuid() .. "\r\n",
      '{"orderId":"' .. field(body, "orderId") .. '","paymentMethodToken":"tok_ok"}')
  end)
end

-- Half of an order's clicks share a key, and the others each have their own.
function patterns.storm()
  local order, repeated
  return function(n)
    if n % CLICKS == 0 then
      begun = begun + 1
      order = uuid()
      repeated = checkout(order, uuid())
    end
    return n % 2 == 0 and repeated or checkout(order, uuid())
  end
end

-- Sends, again and again, the request that `make` gives for each order that was paid beforehand.
local function in_rotation(make)
  -- At these rates a call for each answer would measure wrk, which counts failures by itself.
  response = nil
  local requests = {}
  for index, it in ipairs(paid) do
    requests[index] = make(it)
  end
  return function(n)
    return requests[n % #requests + 1]
  end
end

function patterns.replays()
  return in_rotation(function(it) return checkout(it.order, it.key) end)
end

function patterns.statuses()
  return in_rotation(function(it) return get("/payments/" .. it.payment) end)
end

function patterns.orders()
  return in_rotation(function(it) return get("/orders/" .. it.order) end)
end

-- Pages of 50, from anywhere in the merchant's history.
function patterns.lists()
  return in_rotation(function(it) return get("/payments?cursor=" .. it.payment) end)
end

-- A filter that nothing matches.
function patterns.searches()
  return in_rotation(function() return get("/payments?status=UNKNOWN") end)
end

-- Pages of 100, from the first event to the last and then again.
function patterns.feed()
  local cursor, count = "", response
  function response(status, _, body)
    count(status)
    cursor = #body > 1000 and field(body:sub(-200), "nextCursor") or ""
  end
  return function()
    return get("/events?after=" .. cursor)
  end
end

function patterns.refunds()
  local first = math.random(#paid)
  return function(n)
    begun = begun + 1
    local payment = paid[(first + n) % #paid + 1].payment
    return post("/payments/" .. payment .. "/refunds", uuid(), '{"amount":100}')
  end
end

local threads = {}

function setup(thread)
  table.insert(threads, thread)
  thread:set("number", #threads)
end

function init(args)
  begun, statuses, secret_key = 0, {}, args[2]
  math.randomseed(tonumber(args[3]) * 1024 + number)
  if args[4] then
    for line in io.lines(args[4]) do
      local order, key, payment = line:match("(%S+) (%S+) (%S+)")
      table.insert(paid, { order = order, key = key, payment = payment })
    end
  end

  local make, made = assert(patterns[args[1]], "no such pattern")(), -1
  function request()
    made = made + 1
    return make(made)
  end
end

function response(status)
  statuses[status] = (statuses[status] or 0) + 1
end

function done(summary, latency)
  local all_begun, counts, errors = 0, {}, summary.errors
  for _, thread in ipairs(threads) do
    all_begun = all_begun + thread:get("begun")
    for status, count in pairs(thread:get("statuses")) do
      counts[status] = (counts[status] or 0) + count
    end
  end
  -- Without response(), 200 stands for every success and 400 for every failure.
  if next(counts) == nil then
    counts = { [200] = summary.requests - errors.status, [400] = errors.status > 0 and errors.status or nil }
  end

  local fields = {}
  for status, count in pairs(counts) do
    table.insert(fields, string.format('"%d":%d', status, count))
  end
  print(string.format(
    '{"requests":%d,"seconds":%f,"p50_ms":%f,"p99_ms":%f,"socket_errors":%d,"begun":%d,"statuses":{%s}}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.timeout, all_begun, table.concat(fields, ",")))
end
