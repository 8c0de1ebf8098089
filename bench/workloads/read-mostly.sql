-- title: one-key select, but one transaction in :every updates the row
-- writes: yes
-- define: every=100 step=0
-- The writes are spread evenly over time and clients, so that even a short run has their exact
-- share. Each client also begins with one, to prepare the statement before anything is measured.
\set aid random(1, 100000 * :scale)
\set step :step + 1
\if :step = 1 or (:step + :every * (2 * :client_id + 1) / (2 * :clients)) % :every = 0
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
\else
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif
