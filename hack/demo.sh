#!/usr/bin/env bash
# Applies the first sample to the development cluster and prints its result.
source "$(dirname "$0")/lib.sh"
cd "$ROOT"
use_cluster

sample=config/samples/run.yaml
say "applying $sample"
cat $sample
kubectl delete --filename $sample --ignore-not-found >/dev/null
kubectl apply --filename $sample
kubectl wait --for condition=Finished --filename $sample --timeout 6m
kubectl get --filename $sample -o wide
kubectl wait --for condition=Succeeded --filename $sample --timeout 0 >/dev/null

say 'go on with `eval "$(hack/cluster.sh env)"`, and end with `make demo-down`'
say "the command's output:"
kubectl get --filename $sample -o jsonpath='{.status.stdout.text}'
