# Makes the bucket `longhaul`. It is safe to run again.
set -eu

request() {
  curl --fail --silent --aws-sigv4 aws:amz:us-east-1:s3 --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@" http://s3:8333/longhaul
}

request --head >/dev/null || request --show-error --retry 5 --request PUT
