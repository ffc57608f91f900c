# The queries of Nexmark (Tucker, Tufte, Papadimos and Maier), as extended by Apache Beam and by
# github.com/nexmark/nexmark. Each is written from its description; docs/peers.md lists the departures.
version: 1
name: nexmark

connections:
  bus:
    type: kafka
    brokers: ["${KAFKA:-localhost:9092}"]
    tables:
      person:
        columns:
          id: bigint not null
          name: varchar(64)
          email: varchar(64)
          card: varchar(19)
          city: varchar(32)
          state: char(2)
          at: datetime(3)
          extra: text
        time: &time {column: at, lateness: 4s}
      auction:
        columns:
          id: bigint not null
          item: varchar(32)
          description: varchar(128)
          initial_bid: bigint
          reserve: bigint
          at: datetime(3)
          expires: datetime(3) not null
          seller: bigint not null
          category: int not null
          extra: text
        time: *time
      bid:
        columns:
          auction: bigint not null
          bidder: bigint not null
          price: bigint not null
          channel: varchar(32) not null
          url: varchar(128)
          at: datetime(3)
          extra: text
        time: *time
      arrival:
        topic: bid
        columns: {bidder: bigint not null}
        metadata: {arrived: timestamp}
        time: {column: arrived, lateness: 4s}
      side:
        key: id
        columns: {id: bigint, label: varchar(32)}
  lake: {type: iceberg, url: "sqlite:lake/catalog.db", warehouse: lake}

views:
  # Pass through.
  q0: SELECT auction, bidder, price, at, extra FROM bus.bid

  # Each bid's price in euros.
  q1: SELECT auction, bidder, price * 0.908 AS euros, at, extra FROM bus.bid

  # The bids on a few auctions.
  q2: SELECT auction, price FROM bus.bid WHERE auction % 123 = 0

  # Who in three states sells in category 10.
  q3: |
    SELECT a.id AS auction, p.name, p.city, p.state
    FROM bus.person p JOIN bus.auction a ON a.seller = p.id
    WHERE p.state IN ('OR', 'ID', 'CA') AND a.category = 10

  # The bids made while their auction was open. None is open for over 10 s; saying so lets state be freed.
  valid_bids: |
    SELECT a.id AS auction, a.item, a.description, a.initial_bid, a.reserve, a.at AS opened, a.expires,
           a.seller, a.category, b.bidder, b.price, b.at
    FROM bus.auction a JOIN bus.bid b ON b.auction = a.id
    WHERE b.at >= a.at AND b.at <= a.expires AND b.at <= a.at + INTERVAL 10 SECOND

  sales: |
    SELECT auction, opened, expires, seller, category, MAX(price) AS price
    FROM valid_bids GROUP BY auction, opened, expires, seller, category

  # The average winning price in each category.
  q4: SELECT category, AVG(price) AS average FROM sales GROUP BY category

  # The auctions with the most bids in the last 10 s, every 2 s.
  q5: |
    WITH counted AS (
      SELECT HOP(at, '10s', '2s') AS since, auction, COUNT(*) AS bids FROM bus.bid GROUP BY since, auction
    ), ranked AS (
      SELECT since, auction, bids, RANK() OVER (PARTITION BY since ORDER BY bids DESC) AS place FROM counted
    )
    SELECT since, auction, bids FROM ranked WHERE place = 1

  # Each seller's average price over their last ten sales.
  q6: |
    WITH ranked AS (
      SELECT seller, price, ROW_NUMBER() OVER (PARTITION BY seller ORDER BY expires DESC, auction DESC) AS age FROM sales
    )
    SELECT seller, AVG(price) AS average FROM ranked WHERE age <= 10 GROUP BY seller

  # The highest bids of each 10 s.
  q7: |
    WITH ranked AS (
      SELECT auction, bidder, price, at, extra, RANK() OVER (PARTITION BY TUMBLE(at, '10s') ORDER BY price DESC) AS place
      FROM bus.bid
    )
    SELECT auction, bidder, price, at, extra FROM ranked WHERE place = 1

  # Who joined and opened an auction within the same 10 s.
  q8: |
    SELECT DISTINCT TUMBLE(p.at, '10s') AS since, p.id, p.name
    FROM bus.person p JOIN bus.auction a ON a.seller = p.id AND TUMBLE(a.at, '10s') = TUMBLE(p.at, '10s')

  # Each auction with its winning bid.
  q9: |
    WITH ranked AS (
      SELECT v.*, ROW_NUMBER() OVER (PARTITION BY auction, opened ORDER BY price DESC, at) AS place FROM valid_bids v
    )
    SELECT auction, item, description, initial_bid, reserve, opened, expires, seller, category, bidder, price, at
    FROM ranked WHERE place = 1

  # Every bid, into files partitioned by time.
  q10: SELECT auction, bidder, price, at, extra, DATE(at) AS day, DATE_FORMAT(at, '%H:%i') AS minute FROM bus.bid

  # Each bidder's bids in each 10 s, by the time that Kafka has for the record.
  q12: SELECT TUMBLE(arrived, '10s') AS since, bidder, COUNT(*) AS bids FROM bus.arrival GROUP BY since, bidder

  # Each bid, enriched from a small table.
  q13: |
    SELECT /*+ LOOKUP(s) */ b.auction, b.bidder, b.price, b.at, s.label
    FROM bus.bid b JOIN bus.side s ON s.id = b.auction % 10000

  # A filter and some computed columns.
  q14: |
    SELECT auction, bidder, price * 0.908 AS euros, at, extra,
           CASE WHEN HOUR(at) BETWEEN 8 AND 18 THEN 'day' WHEN HOUR(at) IN (7, 19) THEN 'twilight' ELSE 'night' END AS part,
           CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS letters_c
    FROM bus.bid WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000

  banded_bids: |
    SELECT auction, bidder, price, channel, at, CASE WHEN price < 10000 THEN 1 WHEN price < 1000000 THEN 2 ELSE 3 END AS band
    FROM bus.bid

  # Each day's bids, bidders and auctions, in all and in three bands of price.
  q15: |
    SELECT DATE(at) AS day,
           COUNT(*) AS bids, SUM(band = 1) AS low_bids, SUM(band = 2) AS middle_bids, SUM(band = 3) AS high_bids,
           COUNT(DISTINCT bidder) AS bidders,
           COUNT(DISTINCT IF(band = 1, bidder, NULL)) AS low_bidders,
           COUNT(DISTINCT IF(band = 2, bidder, NULL)) AS middle_bidders,
           COUNT(DISTINCT IF(band = 3, bidder, NULL)) AS high_bidders,
           COUNT(DISTINCT auction) AS auctions,
           COUNT(DISTINCT IF(band = 1, auction, NULL)) AS low_auctions,
           COUNT(DISTINCT IF(band = 2, auction, NULL)) AS middle_auctions,
           COUNT(DISTINCT IF(band = 3, auction, NULL)) AS high_auctions
    FROM banded_bids GROUP BY day

  # The same for each channel, with the minute of its last bid.
  q16: |
    SELECT DATE(at) AS day, channel, DATE_FORMAT(MAX(at), '%H:%i') AS minute,
           COUNT(*) AS bids, SUM(band = 1) AS low_bids, SUM(band = 2) AS middle_bids, SUM(band = 3) AS high_bids,
           COUNT(DISTINCT bidder) AS bidders,
           COUNT(DISTINCT IF(band = 1, bidder, NULL)) AS low_bidders,
           COUNT(DISTINCT IF(band = 2, bidder, NULL)) AS middle_bidders,
           COUNT(DISTINCT IF(band = 3, bidder, NULL)) AS high_bidders,
           COUNT(DISTINCT auction) AS auctions,
           COUNT(DISTINCT IF(band = 1, auction, NULL)) AS low_auctions,
           COUNT(DISTINCT IF(band = 2, auction, NULL)) AS middle_auctions,
           COUNT(DISTINCT IF(band = 3, auction, NULL)) AS high_auctions
    FROM banded_bids GROUP BY day, channel

  # Each auction's bids and prices on each day.
  q17: |
    SELECT DATE(at) AS day, auction,
           COUNT(*) AS bids, SUM(band = 1) AS low_bids, SUM(band = 2) AS middle_bids, SUM(band = 3) AS high_bids,
           MIN(price) AS lowest, MAX(price) AS highest, AVG(price) AS average, SUM(price) AS total
    FROM banded_bids GROUP BY day, auction

  # Each bidder's last bid on each auction.
  q18: |
    WITH ranked AS (
      SELECT b.*, ROW_NUMBER() OVER (PARTITION BY auction, bidder ORDER BY at DESC, price DESC) AS age FROM bus.bid b
    )
    SELECT auction, bidder, price, channel, url, at, extra FROM ranked WHERE age = 1

  # Each auction's ten highest bids.
  q19: |
    WITH ranked AS (
      SELECT b.*, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, at) AS place FROM bus.bid b
    )
    SELECT * FROM ranked WHERE place <= 10

  # The bids in category 10, each with its auction.
  q20: |
    SELECT b.*, a.item, a.description, a.initial_bid, a.reserve, a.at AS opened, a.expires, a.seller, a.category,
           a.extra AS auction_extra
    FROM bus.bid b JOIN bus.auction a ON a.id = b.auction
    WHERE a.category = 10

  # A channel's id, from its name if it is well known, or else from the URL.
  q21: |
    WITH identified AS (
      SELECT auction, bidder, price, channel,
             CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
               ELSE IF(INSTR(url, '&channel_id=') > 0, SUBSTRING_INDEX(SUBSTRING_INDEX(url, '&channel_id=', -1), '&', 1), NULL)
             END AS channel_id
      FROM bus.bid
    )
    SELECT * FROM identified WHERE channel_id IS NOT NULL

  # The three folders of each bid's URL.
  q22: |
    SELECT auction, bidder, price, channel,
           SUBSTRING_INDEX(SUBSTRING_INDEX(url, '/', 4), '/', -1) AS top_folder,
           SUBSTRING_INDEX(SUBSTRING_INDEX(url, '/', 5), '/', -1) AS middle_folder,
           SUBSTRING_INDEX(SUBSTRING_INDEX(url, '/', 6), '/', -1) AS last_folder
    FROM bus.bid

sinks:
  q0: {from: q0, to: bus, topic: "${PREFIX}q0"}
  q1: {from: q1, to: bus, topic: "${PREFIX}q1"}
  q2: {from: q2, to: bus, topic: "${PREFIX}q2"}
  q3: {from: q3, to: bus, topic: "${PREFIX}q3"}
  q4: {from: q4, to: bus, topic: "${PREFIX}q4"}
  q5: {from: q5, to: bus, topic: "${PREFIX}q5"}
  q6: {from: q6, to: bus, topic: "${PREFIX}q6"}
  q7: {from: q7, to: bus, topic: "${PREFIX}q7", format: debezium}
  q8: {from: q8, to: bus, topic: "${PREFIX}q8"}
  q9: {from: q9, to: bus, topic: "${PREFIX}q9"}
  q10: {from: q10, to: lake, table: nexmark.q10, partition_by: [day, minute]}
  q12: {from: q12, to: bus, topic: "${PREFIX}q12"}
  q13: {from: q13, to: bus, topic: "${PREFIX}q13"}
  q14: {from: q14, to: bus, topic: "${PREFIX}q14"}
  q15: {from: q15, to: bus, topic: "${PREFIX}q15"}
  q16: {from: q16, to: bus, topic: "${PREFIX}q16"}
  q17: {from: q17, to: bus, topic: "${PREFIX}q17"}
  q18: {from: q18, to: bus, topic: "${PREFIX}q18"}
  q19: {from: q19, to: bus, topic: "${PREFIX}q19"}
  q20: {from: q20, to: bus, topic: "${PREFIX}q20"}
  q21: {from: q21, to: bus, topic: "${PREFIX}q21"}
  q22: {from: q22, to: bus, topic: "${PREFIX}q22"}
