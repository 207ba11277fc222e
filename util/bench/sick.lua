-- Makes wrk count its replies by what backend.c says of them.

local threads = {}

failed = 0
slow = 0

function setup(thread)
    table.insert(threads, thread)
end

function response(status)
    if status == 203 then
        slow = slow + 1
    elseif status ~= 200 then
        failed = failed + 1
    end
end

function done(summary)
    local errors = summary.errors
    local lost = errors.connect + errors.read + errors.write + errors.timeout

    print(string.format("counts: %d %d %d", summary.requests + lost,
        threads[1]:get("failed") + lost, threads[1]:get("slow")))
end
