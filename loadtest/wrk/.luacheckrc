std = "luajit"
-- What wrk gives a script, what it calls, and what done() reads from each thread.
read_globals = { "wrk" }
globals = { "setup", "init", "request", "response", "done", "delay", "number", "begun", "statuses" }
