-- title: create a table, insert a row, drop the table
-- writes: yes
-- protocol: simple
-- milliseconds: 3
CREATE TABLE churn_:client_id (value int);
INSERT INTO churn_:client_id VALUES (1);
DROP TABLE churn_:client_id;
