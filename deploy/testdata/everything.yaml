image: {repository: example/millrace, tag: v1.2.3, pullSecrets: [{name: pull}]}
secret: {name: tokens, workerTokenKey: worker-token, gatewayTokenKey: gateway-token}
kafka: {brokers: ["kafka:9093"], caSecret: kafka-ca, clientSecret: kafka-client, user: millrace, mechanism: scram-sha-512}
checkpoints: {url: "s3://state/fleet?region=eu-west-1"}
defaults:
  envFrom: [{secretRef: {name: passwords}}]
  volumes: [{name: keys, secret: {secretName: keys}}]
  volumeMounts: [{name: keys, mountPath: /keys}]
  priorityClassName: data
catalog:
  replicas: 2
  database: "mysql://millrace:${CATALOG_PASSWORD}@db:3306/millrace"
  publicURL: https://millrace.example
capture: {zone: east}
pipeline:
  persistence: {enabled: true, storageClass: fast}
  autoscaling: {enabled: true}
  pools:
    east:
      zone: east
      memory: 1000Mi
      nodeSelector: {topology.kubernetes.io/zone: east}
    west:
      zone: west
      replicas: 0
      autoscaling: {enabled: false}
      persistence: {enabled: false}
      env: [{name: MILLRACE_CHECKPOINT_EVERY, value: 5m}]
    north: {enabled: false}
index: {enabled: true, autoscaling: {enabled: true}}
gateway: {enabled: true, disruptionBudget: {maxUnavailable: 25%}}
monitoring:
  labels: {release: prometheus}
  podMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
keda:
  prometheusURL: http://prometheus:9090
  authentication: {name: prometheus, modes: bearer}
