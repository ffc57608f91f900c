#!/bin/sh
# Makes the buckets for checkpoints and for Iceberg tables, at the SeaweedFS whose URL is given.
set -eu
endpoint=$1

# put SERVICE PATH BODY tries until the server is up. 409 says that an earlier run has made the bucket.
put() {
	for _ in $(seq 120); do
		status=$(curl --silent --output /dev/null --write-out '%{http_code}' --max-time 10 --request PUT \
			--aws-sigv4 "aws:amz:us-east-1:$1" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
			--header "X-Amz-Content-Sha256: $(printf %s "$3" | sha256sum | cut -d ' ' -f 1)" \
			--header 'Content-Type: application/json' --data "$3" "$endpoint$2") || true
		case $status in 200 | 409) return ;; esac
		sleep 1
	done
	echo "PUT $endpoint$2 ends with status $status" >&2
	return 1
}

put s3 /checkpoints ''
# The server listens before it can store.
put s3 /checkpoints/ready yes
put s3tables /buckets '{"name": "warehouse"}'
