# ad-inventory's tables, in four shards. The connections ads, cache and lake are the catalog's.
version: 1
name: ad-fleet
freshness: 30s
shards: 4

views:
  inventory: |
    SELECT s.id AS slot_id, c.name AS campaign, a.id AS advertiser_id, a.name AS advertiser,
           s.capacity - s.booked AS available
    FROM ads.slots s
    JOIN ads.campaigns c ON c.id = s.campaign_id
    JOIN ads.advertisers a ON a.id = c.advertiser_id
    WHERE c.status = 'live'
  # An advertiser's slots lie in every shard.
  totals: |
    SELECT advertiser_id, COUNT(*) AS slots, SUM(available) AS available
    FROM inventory
    GROUP BY advertiser_id

sinks:
  slot_cache:     {from: inventory, to: cache, key: "slot:{slot_id}"}
  total_cache:    {from: totals, to: cache, key: "advertiser:{advertiser_id}"}
  inventory_lake: {from: inventory, to: lake, table: ads.inventory, commit: 30s}
  total_lake:     {from: totals, to: lake, table: ads.totals, commit: 30s}

tests:
  tables:
    ads.advertisers: {key: id, columns: {id: int, name: varchar(64)}}
    ads.campaigns:   {key: id, columns: {id: int, advertiser_id: int, name: varchar(64), status: "enum('live','paused')"}}
    ads.slots:       {key: id, columns: {id: bigint, campaign_id: int, capacity: int, booked: int}}
  rows:
    ads.advertisers: [[1, Acme], [2, Apex]]
    ads.campaigns:   [[10, 1, Spring, live], [11, 1, Autumn, live]]
    ads.slots:       [[100, 10, 50, 20], [101, 11, 80, 0]]
  cases:
    a campaign takes its slots to another advertiser:
      - expect: {totals: [[1, 2, 110]]}
      - update: {ads.campaigns: {id: 11, advertiser_id: 2}}
        expect: {totals: [[1, 1, 30], [2, 1, 80]]}
