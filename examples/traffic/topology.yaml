# A live report on a topic of web requests: a chart by the minute, a data API, and alerts.
version: 1
name: web

connections:
  bus:
    type: kafka
    brokers: ["${BROKER:-127.0.0.1:9092}"]
    tables:
      requests:
        columns:
          at: datetime(3)
          user_id: bigint
          country: varchar(2)
          device: varchar(16)
          path: varchar(200)
          status: smallint
          paid: decimal(10,2)

reports:
  traffic:
    from: bus.requests
    time: at
    where: path <> '/healthz'
    dimensions: [country, device]
    measures:
      requests: count
      users: count(distinct user_id)
      revenue: sum(paid)
      errors: sum(status >= 500)
      error_percent: 100 * errors / requests
      revenue_per_user: revenue / users
    retention: 30d
    alerts:
      failing: {measure: error_percent, above: 5, over: 5m}
      silent: {measure: requests, below: 1, over: 10m, for_each: country}

tests:
  rows:
    bus.requests:
      - [2024-01-31 20:00:05, 1, DE, phone, /, 200, null]
      - [2024-01-31 20:00:20, 1, DE, phone, /pay, 200, 19.90]
      - [2024-01-31 20:00:40, 2, DE, phone, /pay, 500, null]
      - [2024-01-31 20:00:41, 2, de, phone, /pay, 200, 5.10]
  cases:
    a user counts once, and a ratio is of the minute's totals:
      - expect: {traffic: [[2024-01-31 20:00:00, DE, phone, 4, 2, 25.00, 1, 25, 12.50]]}
    health checks are left out, and an unknown country is a group:
      - insert:
          bus.requests:
            - [2024-01-31 20:00:50, null, DE, phone, /healthz, 200, null]
            - [2024-01-31 20:00:51, 3, null, phone, /, 200, null]
        expect:
          traffic:
            - {country: DE, requests: 4}
            - {country: null, requests: 1}
    a request may be a minute behind, and no more:
      - insert: {bus.requests: [[2024-01-31 20:01:50, 1, DE, phone, /, 200, null]]}
      - insert:
          bus.requests:
            - [2024-01-31 20:00:50, 3, DE, phone, /, 200, null]
            - [2024-01-31 20:00:49, 4, DE, phone, /, 200, null]
        expect:
          traffic:
            - {minute: 2024-01-31 20:00:00, users: 3}
            - {minute: 2024-01-31 20:01:00, users: 1}
