-- The queries of nexmark.yaml, as Flink runs them best. A statement ends before an empty line.
CREATE TABLE person (
  id BIGINT NOT NULL, name STRING, email STRING, card STRING, city STRING, state STRING, `at` TIMESTAMP(3), extra STRING,
  WATERMARK FOR `at` AS `at` - INTERVAL '4' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'person', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', ${KAFKA});

CREATE TABLE auction (
  id BIGINT NOT NULL, item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, `at` TIMESTAMP(3), expires TIMESTAMP(3),
  seller BIGINT NOT NULL, category INT NOT NULL, extra STRING, WATERMARK FOR `at` AS `at` - INTERVAL '4' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'auction', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', ${KAFKA});

CREATE TABLE bid (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING, `at` TIMESTAMP(3), extra STRING,
  WATERMARK FOR `at` AS `at` - INTERVAL '4' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'bid', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', ${KAFKA});

CREATE TABLE arrival (
  bidder BIGINT NOT NULL, arrived TIMESTAMP(3) METADATA FROM 'timestamp', WATERMARK FOR arrived AS arrived - INTERVAL '4' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'bid', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', ${KAFKA});

SET 'pipeline.global-job-parameters' = 'lines:${SIDE}';

CREATE TEMPORARY FUNCTION side_label AS 'FlinkPeer$Line';

CREATE TEMPORARY VIEW valid_bids AS
SELECT a.id AS auction, a.item, a.description, a.initial_bid, a.reserve, CAST(a.`at` AS TIMESTAMP(3)) AS opened, a.expires,
  a.seller, a.category, b.bidder, b.price, CAST(b.`at` AS TIMESTAMP(3)) AS `at`
FROM auction a JOIN bid b ON b.auction = a.id
WHERE b.`at` BETWEEN a.`at` AND a.`at` + INTERVAL '10' SECOND AND CAST(b.`at` AS TIMESTAMP(3)) <= a.expires;

CREATE TEMPORARY VIEW sales AS
SELECT auction, expires, seller, category, MAX(price) AS price FROM valid_bids GROUP BY auction, expires, seller, category;

CREATE TEMPORARY VIEW banded_bids AS
SELECT auction, bidder, price, channel, `at`, CAST(`at` AS DATE) AS `day`, CASE WHEN price < 10000 THEN 1 WHEN price < 1000000 THEN 2 ELSE 3 END AS band
FROM bid;

-- q0
SELECT auction, bidder, price, `at`, extra FROM bid;
-- q1
SELECT auction, bidder, price * 0.908 AS euros, `at`, extra FROM bid;
-- q2
SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0;
-- q3
SELECT a.id AS auction, p.name, p.city, p.state FROM person p JOIN auction a ON a.seller = p.id
WHERE p.state IN ('OR', 'ID', 'CA') AND a.category = 10;
-- q4, by category
SELECT category, CAST(AVG(CAST(price AS DECIMAL(30, 12))) AS DECIMAL(24, 4)) AS average FROM sales GROUP BY category;
-- q5
WITH counted AS (
  SELECT window_start, window_end, auction, COUNT(*) AS bids
  FROM TABLE(HOP(TABLE bid, DESCRIPTOR(`at`), INTERVAL '2' SECOND, INTERVAL '10' SECOND)) GROUP BY window_start, window_end, auction
)
SELECT c.window_start AS since, c.auction, c.bids
FROM counted c JOIN (SELECT window_start, window_end, MAX(bids) AS most FROM counted GROUP BY window_start, window_end) m
ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.bids >= m.most;
-- q6, by seller
SELECT seller, CAST(AVG(CAST(price AS DECIMAL(30, 12))) AS DECIMAL(24, 4)) AS average
FROM (SELECT seller, price, ROW_NUMBER() OVER (PARTITION BY seller ORDER BY expires DESC, auction DESC) AS age FROM sales)
WHERE age <= 10 GROUP BY seller;
-- q7
SELECT b.auction, b.bidder, b.price, b.`at`, b.extra
FROM bid b JOIN (
  SELECT window_time, MAX(price) AS highest
  FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(`at`), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, window_time
) m ON b.price = m.highest
WHERE b.`at` > m.window_time - INTERVAL '10' SECOND AND b.`at` <= m.window_time;
-- q8
SELECT p.window_start AS since, p.id, p.name
FROM (
  SELECT window_start, window_end, id, name
  FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(`at`), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, id, name
) p JOIN (
  SELECT window_start, window_end, seller
  FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(`at`), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, seller
) a ON a.seller = p.id AND a.window_start = p.window_start AND a.window_end = p.window_end;
-- q9, by auction
SELECT auction, item, description, initial_bid, reserve, opened, expires, seller, category, bidder, price, `at`
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, `at`) AS place FROM valid_bids) WHERE place = 1;
-- q10
SELECT auction, bidder, price, `at`, extra, CAST(`at` AS DATE) AS `day`, DATE_FORMAT(`at`, 'HH:mm') AS `minute` FROM bid;
-- q12
SELECT window_start AS since, bidder, COUNT(*) AS bids
FROM TABLE(TUMBLE(TABLE arrival, DESCRIPTOR(arrived), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, bidder;
-- q13
SELECT auction, bidder, price, `at`, side_label(MOD(auction, 10000)) AS label FROM bid;
-- q14
SELECT auction, bidder, price * 0.908 AS euros, `at`, extra,
  CASE WHEN HOUR(`at`) BETWEEN 8 AND 18 THEN CAST('day' AS STRING) WHEN HOUR(`at`) IN (7, 19) THEN 'twilight' ELSE 'night' END AS part,
  CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS letters_c
FROM bid WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000;
-- q15, by `day`
SELECT `day`,
  COUNT(*) AS bids, COUNT(*) FILTER (WHERE band = 1) AS low_bids, COUNT(*) FILTER (WHERE band = 2) AS middle_bids, COUNT(*) FILTER (WHERE band = 3) AS high_bids,
  COUNT(DISTINCT bidder) AS bidders, COUNT(DISTINCT bidder) FILTER (WHERE band = 1) AS low_bidders, COUNT(DISTINCT bidder) FILTER (WHERE band = 2) AS middle_bidders, COUNT(DISTINCT bidder) FILTER (WHERE band = 3) AS high_bidders,
  COUNT(DISTINCT auction) AS auctions, COUNT(DISTINCT auction) FILTER (WHERE band = 1) AS low_auctions, COUNT(DISTINCT auction) FILTER (WHERE band = 2) AS middle_auctions, COUNT(DISTINCT auction) FILTER (WHERE band = 3) AS high_auctions
FROM banded_bids GROUP BY `day`;
-- q16, by `day`, channel
SELECT `day`, channel, DATE_FORMAT(MAX(`at`), 'HH:mm') AS `minute`,
  COUNT(*) AS bids, COUNT(*) FILTER (WHERE band = 1) AS low_bids, COUNT(*) FILTER (WHERE band = 2) AS middle_bids, COUNT(*) FILTER (WHERE band = 3) AS high_bids,
  COUNT(DISTINCT bidder) AS bidders, COUNT(DISTINCT bidder) FILTER (WHERE band = 1) AS low_bidders, COUNT(DISTINCT bidder) FILTER (WHERE band = 2) AS middle_bidders, COUNT(DISTINCT bidder) FILTER (WHERE band = 3) AS high_bidders,
  COUNT(DISTINCT auction) AS auctions, COUNT(DISTINCT auction) FILTER (WHERE band = 1) AS low_auctions, COUNT(DISTINCT auction) FILTER (WHERE band = 2) AS middle_auctions, COUNT(DISTINCT auction) FILTER (WHERE band = 3) AS high_auctions
FROM banded_bids GROUP BY `day`, channel;
-- q17, by `day`, auction
SELECT `day`, auction, MIN(price) AS lowest, MAX(price) AS highest, CAST(AVG(CAST(price AS DECIMAL(30, 12))) AS DECIMAL(24, 4)) AS average, SUM(price) AS total,
  COUNT(*) AS bids, COUNT(*) FILTER (WHERE band = 1) AS low_bids, COUNT(*) FILTER (WHERE band = 2) AS middle_bids, COUNT(*) FILTER (WHERE band = 3) AS high_bids
FROM banded_bids GROUP BY `day`, auction;
-- q18, by auction, bidder
SELECT auction, bidder, price, channel, url, `at`, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction, bidder ORDER BY `at` DESC, price DESC) AS age FROM bid) WHERE age = 1;
-- q19, by auction, place
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, `at`) AS place FROM bid) WHERE place <= 10;
-- q20
SELECT b.auction, b.bidder, b.price, b.channel, b.url, CAST(b.`at` AS TIMESTAMP(3)) AS `at`, b.extra, a.item, a.description, a.initial_bid, a.reserve,
  CAST(a.`at` AS TIMESTAMP(3)) AS opened, a.expires, a.seller, a.category, a.extra AS auction_extra
FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10;
-- q21
SELECT * FROM (
  SELECT auction, bidder, price, channel,
    CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
      ELSE SPLIT_INDEX(SPLIT_INDEX(url, '&channel_id=', 1), '&', 0) END AS channel_id
  FROM bid
) WHERE channel_id IS NOT NULL;
-- q22
SELECT auction, bidder, price, channel,
  SPLIT_INDEX(url, '/', 3) AS top_folder, SPLIT_INDEX(url, '/', 4) AS middle_folder, SPLIT_INDEX(url, '/', 5) AS last_folder
FROM bid;
