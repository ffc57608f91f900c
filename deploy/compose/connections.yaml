version: 1
connections:
  ads:   {type: mysql, url: "mysql://cdc:${ADS_PASSWORD}@mysql:3306/ads"}
  cache: {type: redis, url: "redis://redis:6379/0"}
  lake:
    type: iceberg
    url: http://s3:8181
    sign_as: s3tables
    endpoint: http://s3:8333
    region: us-east-1
