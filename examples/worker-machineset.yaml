# A worker set as the installer makes it. Preview a GPU clone of it, with no cluster:
#   gpunodes diff --from-file examples/worker-machineset.yaml --profile a2-highgpu-1g
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: demo-4fj8q-worker-a
  namespace: openshift-machine-api
  labels:
    machine.openshift.io/cluster-api-cluster: demo-4fj8q
  annotations:
    machine.openshift.io/GPU: "0"
    machine.openshift.io/memoryMb: "16384"
    machine.openshift.io/vCPU: "4"
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: demo-4fj8q
      machine.openshift.io/cluster-api-machineset: demo-4fj8q-worker-a
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo-4fj8q
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: demo-4fj8q-worker-a
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          kind: GCPMachineProviderSpec
          machineType: n2-standard-4
          projectID: demo-project
          region: us-central1
          zone: us-central1-a
          disks:
            - autoDelete: true
              boot: true
              image: projects/rhcos-cloud/global/images/rhcos-9-6-20251023-0-gcp-x86-64
              sizeGb: 128
              type: pd-ssd
          networkInterfaces:
            - network: demo-4fj8q-network
              subnetwork: demo-4fj8q-worker-subnet
          serviceAccounts:
            - email: demo-4fj8q-w@demo-project.iam.gserviceaccount.com
              scopes:
                - https://www.googleapis.com/auth/cloud-platform
          tags:
            - demo-4fj8q-worker
          credentialsSecret:
            name: gcp-cloud-credentials
          userDataSecret:
            name: worker-user-data
