image: {repository: example/millrace, tag: v1.2.3}
secret: {name: tokens}
kafka: {brokers: ["kafka-0:9092", "kafka-1:9092"]}
checkpoints: {existingClaim: checkpoints}
