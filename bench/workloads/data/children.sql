CREATE TABLE parent (key int, value int);
SELECT format('CREATE TABLE child%s (CHECK (key BETWEEN %s AND %s)) INHERITS (parent)',
              n, 10 * n, 10 * n + 9),
       format('INSERT INTO child%s SELECT g, g FROM generate_series(%s, %s) g',
              n, 10 * n, 10 * n + 9)
  FROM generate_series(0, 299) n \gexec
