-- Argo CD's health check for an S3Sink. Argo CD passes the resource as `obj`, and offers no string library.

---@class Condition
---@field type string
---@field status string
---@field reason string
---@field message string

---@class Health
---@field status "Healthy"|"Progressing"|"Degraded"|"Suspended"
---@field message string

---@class Sink
---@field metadata { generation: integer }
---@field spec { suspend: boolean? }
---@field status { observedGeneration: integer?, conditions: Condition[]? }?

---@type Sink
local obj = obj ---@diagnostic disable-line: undefined-global

---@param kind string
---@return Condition|nil
local function find(kind)
  for _, condition in ipairs(obj.status.conditions or {}) do
    if condition.type == kind then
      return condition
    end
  end
  return nil
end

---@return Health
local function health()
  local ready = obj.status and obj.status.observedGeneration == obj.metadata.generation and find("Ready")
  if not ready then
    return { status = "Progressing", message = "Waiting for the operator to see this generation." }
  end
  local message = ready.reason .. ": " .. ready.message
  local stalled = find("Stalled")
  if stalled and stalled.status == "True" then
    return { status = "Degraded", message = message }
  elseif ready.status ~= "True" then
    return { status = "Progressing", message = message }
  elseif obj.spec.suspend then
    return { status = "Suspended", message = message }
  end
  return { status = "Healthy", message = message }
end

return health()
