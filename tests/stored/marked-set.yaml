apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  annotations:
    gpunodes/given-name: stored
    gpunodes/name: stored
    gpunodes/patches: 3179deac@820c874a
    gpunodes/profile: g2-standard-4
    gpunodes/source: demo-4fj8q-worker-a
    gpunodes/ttl: 4h
  labels:
    machine.openshift.io/cluster-api-cluster: demo-4fj8q
  name: stored
  namespace: openshift-machine-api
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: demo-4fj8q
      machine.openshift.io/cluster-api-machineset: stored
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo-4fj8q
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: stored
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          credentialsSecret:
            name: gcp-cloud-credentials
          disks:
          - autoDelete: true
            boot: true
            image: projects/rhcos-cloud/global/images/rhcos-9-6-20251023-0-gcp-x86-64
            sizeGb: 128
            type: pd-ssd
          kind: GCPMachineProviderSpec
          machineType: g2-standard-4
          networkInterfaces:
          - network: demo-4fj8q-network
            subnetwork: demo-4fj8q-worker-subnet
          onHostMaintenance: Terminate
          preemptible: true
          projectID: demo-project
          region: us-central1
          serviceAccounts:
          - email: demo-4fj8q-w@demo-project.iam.gserviceaccount.com
            scopes:
            - https://www.googleapis.com/auth/cloud-platform
          tags:
          - demo-4fj8q-worker
          - gpu
          userDataSecret:
            name: worker-user-data
          zone: us-central1-a
      taints:
      - effect: NoSchedule
        key: team
        value: ml
