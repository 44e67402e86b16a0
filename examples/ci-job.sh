#!/bin/sh
# Rent a GPU node for one CI job. Usage: ci-job.sh JOB-ID TEST-COMMAND...
set -eu
name="ci-gpu-$1"
shift

# A runner that was killed never reached its trap; its set expires and the next job removes it.
gpunodes remove --expired --yes --force --no-wait
trap 'gpunodes remove "$name" --yes --force --ignore-not-found' EXIT

gpunodes add --profile g2-standard-4 --name "$name" --ttl 4h --yes
gpunodes verify --machineset "$name" --smoke-test -o junit >gpu-report.xml
"$@"
