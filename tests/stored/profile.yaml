extends: g2-standard-4
name: stored
ttl: 4h
preemptible: true
taints: ["team=ml:NoSchedule"]
patch:
  - {op: add, path: /spec/template/spec/providerSpec/value/tags/-, value: gpu}
