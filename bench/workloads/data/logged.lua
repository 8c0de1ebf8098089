-- Follows a sysbench script. It makes each thread log its transactions as pgbench does, and end
-- once there is a file named "stop", or the script's event() returns true.
local ffi = require("ffi")
ffi.cdef("int gettimeofday(long *, void *); int access(const char *, int);")
local transaction, time, count, log = event, ffi.new("long[2]"), 0, nil

local function microseconds()
   ffi.C.gettimeofday(time, nil)
   return tonumber(time[0]) * 1e6 + tonumber(time[1])
end

function event(thread)
   log = log or assert(io.open("log." .. thread, "w"))
   if ffi.C.access("stop", 0) == 0 then
      return log:close()
   end
   local began = microseconds()
   if transaction(thread) then
      return log:close()
   end
   local ended = microseconds()
   count = count + 1
   log:write(("%d %d %d 0 %d %d\n"):format(thread, count, ended - began, ended / 1e6, ended % 1e6))
end
