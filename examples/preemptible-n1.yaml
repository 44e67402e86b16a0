# yaml-language-server: $schema=../profiles/profile.schema.json
# Two preemptible V100s in each node. A new install pins driver 580, the last that supports them.
extends: n1-v100
machineType: n1-highmem-16
gpuCount: 2
preemptible: true
restartPolicy: Never
