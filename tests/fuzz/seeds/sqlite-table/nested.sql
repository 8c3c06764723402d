CREATE TABLE t (id INTEGER PRIMARY KEY, price NUMERIC(8, 2) CHECK (price > 0),
  total GENERATED ALWAYS AS (round((price + 1) * 2, 1)) STORED, label TEXT AS (id || 'x')) STRICT
