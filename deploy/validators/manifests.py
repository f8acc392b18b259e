"""Checks the manifests on stdin against the schemas of Kubernetes, KEDA and the Prometheus Operator.

An unknown kind or field is an error.
"""

import sys

import kubernetes_validate
import yaml
from cloudcoil.models.keda import v1alpha1
from cloudcoil.models.prometheus_operator import v1

KUBERNETES = "1.34"
CUSTOM = {"keda.sh/v1alpha1": v1alpha1, "monitoring.coreos.com/v1": v1}

for resource in yaml.safe_load_all(sys.stdin):
    if models := CUSTOM.get(resource["apiVersion"]):
        getattr(models, resource["kind"]).model_validate(resource, extra="forbid")
    else:
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    print(f"{resource['kind']} {resource['metadata']['name']} is valid")
