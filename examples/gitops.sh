#!/bin/sh
# Keep a GPU set and the operators in Git. Usage: gitops.sh FOLDER [PLAN OPTIONS...]
set -eu
folder=$1
shift

# A refused plan prints nothing, so each file is replaced only after its command has succeeded.
gpunodes install -o yaml >"$folder/.new"
mv "$folder/.new" "$folder/operators.yaml"
gpunodes diff -o yaml "$@" >"$folder/.new"
mv "$folder/.new" "$folder/gpu-nodes.yaml"

# Commit both files and let Argo CD or Flux sync them. This line stands in for that.
oc apply -f "$folder/gpu-nodes.yaml"

gpunodes verify --wait --timeout 30m
