# yaml-language-server: $schema=../profiles/profile.schema.json
# An A100 with a vTPM and integrity monitoring, and disks encrypted with your own key.
extends: a2-highgpu-1g
vtpm: true
integrityMonitoring: true
secureBoot: false # it would reject NVIDIA's unsigned driver
kmsKey: projects/demo-project/locations/us-central1/keyRings/nodes/cryptoKeys/gpu-disks
