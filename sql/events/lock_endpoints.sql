-- Processes that start at once take turns, and no cursor moves while it is copied.
set local statement_timeout = 0;
lock table event_endpoints in share row exclusive mode;
