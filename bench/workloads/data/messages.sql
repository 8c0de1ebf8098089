-- 30,000 messages in 200 channels, few enough for the CPU's cache
SELECT setseed(0);
CREATE TABLE messages AS
  SELECT sent, floor(random() * 200)::int AS channel, sent % 1000 AS length, repeat('.', 50) AS body
    FROM generate_series(1, 30000) sent;
CREATE INDEX ON messages (channel, sent);
