-- Makes wrk ask for as many paths as its argument says, in turn.  Every
-- other request asks for a subset, if a second argument names one.

local count
local headers
local number = 0

function init(args)
    count = tonumber(args[1])
    headers = { "", args[2] and "X-Pool: " .. args[2] .. "\r\n" or "" }
end

function request()
    number = number % count + 1

    return "GET /" .. number .. " HTTP/1.1\r\nHost: bench\r\n"
        .. headers[1 + number % 2] .. "\r\n"
end
