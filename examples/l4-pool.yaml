# yaml-language-server: $schema=../profiles/profile.schema.json
# A cheap pool of L4s that costs nothing while no pod wants a GPU.
extends: g2-standard-4
preemptible: true
autoscale: "0:4"
labels:
  pool: inference
