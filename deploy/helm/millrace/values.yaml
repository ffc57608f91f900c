# Required: image, secret.name, kafka.brokers, and one of checkpoints.url and checkpoints.existingClaim.

image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret of yours, and its keys. The chart makes none.
secret:
  name: ""
  adminTokenKey: admin-token
  # What the workers show the catalog. An editor's token limits them to its team's topologies.
  workerTokenKey: admin-token
  # Read only if kafka.user is set.
  kafkaPasswordKey: kafka-password
  # A token that may do everything at the gateway. Without one, only the topologies' own tokens are served.
  gatewayTokenKey: ""

# The prefix of the fleet's topics and groups. Releases that share a Kafka each need their own.
fleet: millrace
sessionTimeout: 10s

kafka:
  brokers: []
  tls: false
  # A Secret whose ca.crt signs the brokers' certificates.
  caSecret: ""
  # A Secret with the tls.crt and tls.key that workers show to the brokers.
  clientSecret: ""
  user: ""
  # plain, scram-sha-256 or scram-sha-512.
  mechanism: ""

checkpoints:
  # s3://BUCKET/PREFIX?region=REGION, with the keys in envFrom or a role on the service account.
  url: ""
  # Or a ReadWriteMany claim.
  existingClaim: ""
  every: 30s

serviceAccount:
  create: true
  name: ""
  annotations: {}

# Each role may override any of these. Maps are merged, and lists replaced.
defaults:
  replicas: 2
  # The process's budget. The container requests as much, and is limited to half as much again, unless resources say otherwise.
  memory: 512Mi
  resources: {requests: {cpu: 250m}}
  # For ${NAME} in connections and topologies.
  env: []
  envFrom: []
  # For ${file:PATH}.
  volumes: []
  volumeMounts: []
  persistence: {enabled: false, size: 10Gi, storageClass: ""}
  terminationGracePeriodSeconds: 60
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Pods are spread over the values of these node labels, where they can be.
  spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}

catalog:
  # More than one needs a database.
  replicas: 1
  # mysql://USER:${PASSWORD}@HOST:3306/DATABASE. Without it the catalog is a SQLite file on the volume.
  database: ""
  publicURL: ""
  persistence: {enabled: true}
  service: {type: ClusterIP, port: 7420, annotations: {}}

capture:
  enabled: true
  zone: ""
  terminationGracePeriodSeconds: 120

pipeline:
  enabled: true
  replicas: 3
  zone: ""
  # Each task reserves its topology's `memory` out of this.
  memory: 2Gi
  resources: {requests: {cpu: "1"}}
  # A worker checkpoints its tasks and hands them over before it exits.
  terminationGracePeriodSeconds: 600
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, lagSeconds: 30, reservedPercent: 70}
  # A workload for each, which may override the settings above. With none there is one, named default.
  pools: {}

index:
  enabled: false
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, lagRecords: 100000}

gateway:
  enabled: false
  service: {type: ClusterIP, port: 7420, annotations: {}}

monitoring:
  # For the Prometheus Operator, which selects them by these labels.
  labels: {}
  podMonitor: {enabled: false, interval: 15s}
  rules: {enabled: false}
  # A ConfigMap for Grafana's sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

keda:
  # The Prometheus that has the PodMonitor's series.
  prometheusURL: ""
  # A TriggerAuthentication for it, and its modes, such as bearer.
  authentication: {name: "", modes: ""}
  # Moving a task costs a restore, so workers leave slowly.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Pods, value: 2, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies: [{type: Pods, value: 1, periodSeconds: 600}]
