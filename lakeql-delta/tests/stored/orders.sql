SELECT id, name, CAST(price AS decimal(9,2)) AS price, weight, paid, CAST(day AS date) AS day,
    CAST(at AS timestamp(6)) AS at, tags, named_struct('n', id) AS detail
FROM (VALUES
    (1, 'nüt', 0.10, 1.5e0, true, '2024-02-29', '2024-02-29 12:00:00.000001', ['a', NULL]),
    (2, 'bolt', -7.25, 1e300, false, '9999-12-31', '0001-01-01 00:00:00', ['b']),
    (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) v (id, name, price, weight, paid, day, at, tags)
